"""What the tests of pages share, besides the fixtures `browser` and `opened`."""

import base64
import io

import numpy as np
from PIL import Image, ImageColor

from posefit.viewer import theme


def settle(page):
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")


def picture_of(page, canvas):
    settle(page)
    return page.evaluate("id => document.getElementById(id).toDataURL()", canvas)


def pixels_of(page, canvas):
    return np.array(Image.open(io.BytesIO(base64.b64decode(picture_of(page, canvas).partition(",")[2]))))


def places_of(pixels, kind):
    """The (x, y) of all pixels in the colour of that kind of mark."""
    colour = np.array(ImageColor.getcolor(theme.MARKS[kind], "RGBA"), np.uint8).view(np.uint32)
    return np.argwhere(pixels.view(np.uint32)[..., 0] == colour)[:, ::-1]
