"""The `posefit` command, one module for each subcommand."""
