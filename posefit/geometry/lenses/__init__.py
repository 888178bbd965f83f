"""Lens models. Each is three steps: a point goes to a plane, is distorted there, and is scaled to pixels.

`models` names them, `projection` chains the steps, `unprojection` inverts them for many pixels, `brown`
distorts, `spline` corrects, and `wide` has the ways to the plane that reach past 90°.
"""
