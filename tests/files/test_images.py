import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from rankfill import InputError
from rankfill.files.images import read_picture


def noise(channels, dtype):
    return np.random.default_rng(0).integers(1, np.iinfo(dtype).max, (6, 5, channels), dtype)


def save(path, pixels):
    colour, alpha = pixels.shape[2] > 2, pixels.shape[2] % 2 == 0
    pixels = pixels.squeeze()
    if path.suffix == ".png":
        path.write_bytes(imagecodecs.png_encode(pixels))
    else:
        kind, extra = "rgb" if colour else "minisblack", ["unassalpha"] if alpha else None
        tifffile.imwrite(path, pixels, photometric=kind, extrasamples=extra, compression="lzw")
    return path


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_observed_pixels_come_back_bit_for_bit(tmp_path, suffix, dtype, channels):
    pixels, alpha = noise(channels, dtype), channels % 2 == 0
    if alpha:
        pixels[2, 3, -1] = 0
    picture = read_picture(save(tmp_path / f"in{suffix}", pixels))
    assert np.argwhere(picture.holes).tolist() == [[2, 3]] * alpha
    colours = pixels[:, :, : channels - alpha]
    np.testing.assert_allclose(
        picture.channels(picture.planes())[~picture.holes], colours[~picture.holes]
    )

    picture.write(out := tmp_path / f"out{suffix}", np.full(colours.shape, 1e9), everywhere=False)
    if alpha:
        pixels[2, 3] = pixels[:, :, -1] = np.iinfo(dtype).max
    back = imagecodecs.png_decode(out.read_bytes()) if suffix == ".png" else tifffile.imread(out)
    assert back.dtype == dtype
    np.testing.assert_array_equal(back, pixels.squeeze())


def test_noise_keeps_its_size_in_every_plane(tmp_path):
    pixels = np.random.default_rng(0).normal(128, 20, (100, 100, 3)).round().astype(np.uint8)
    picture = read_picture(save(tmp_path / "in.png", pixels))
    np.testing.assert_allclose([plane.std() for plane in picture.planes()], 20, atol=4 * 20 / 141)
    np.testing.assert_allclose(picture.spread([np.full((1, 1), 20.0)] * 3), 20)


def test_a_palette_with_a_clear_entry_and_grey_stored_as_colour(tmp_path):
    image = Image.new("P", (3, 2), 1)
    image.putpalette([0, 0, 0, 90, 90, 90])
    image.putpixel((2, 1), 0)
    image.save(tmp_path / "in.png", transparency=0)
    (plane,) = read_picture(tmp_path / "in.png").planes()
    np.testing.assert_allclose(plane, [[90, 90, 90], [90, 90, np.nan]])


@pytest.mark.parametrize("style", ["white", "ones", "strokes"])
def test_masks(tmp_path, style):
    marks = np.zeros((6, 5, 2 if style == "strokes" else 1), np.uint8)
    marks[1, 2, -1] = 1 if style == "ones" else 255
    image = save(tmp_path / "in.png", noise(3, np.uint8))
    holes = read_picture(image, save(tmp_path / "mask.png", marks)).holes
    assert np.argwhere(holes).tolist() == [[1, 2]]
    with pytest.raises(InputError, match="5 × 4 pixels"):
        read_picture(image, save(tmp_path / "mask.png", marks[:4]))


def test_a_turned_jpeg_is_read_and_written_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112], exif[0x010F] = 6, "Maker"
    Image.new("RGB", (8, 4), "red").save(tmp_path / "in.jpg", exif=exif)
    picture = read_picture(tmp_path / "in.jpg")
    picture.write(tmp_path / "out.jpg", picture.pixels.astype(float), everywhere=True)
    with Image.open(tmp_path / "out.jpg") as back:
        assert (back.size, dict(back.getexif())) == ((4, 8), {0x010F: "Maker"})


def test_nan_is_a_hole_in_a_float_tiff(tmp_path):
    picture = read_picture(save(tmp_path / "in.tif", np.float32([[[0.5], [np.nan]], [[1], [2]]])))
    assert picture.holes.sum() == 1
    with pytest.raises(InputError, match="Only TIFF"):
        picture.check_output(tmp_path / "out.png")


@pytest.mark.parametrize("side", [9000, 100_000])
def test_a_huge_declared_size_is_refused(tmp_path, side):
    raw = bytearray(save(tmp_path / "in.png", noise(1, np.uint8)).read_bytes())
    raw[16:24] = struct.pack(">II", side, side)
    raw[29:33] = struct.pack(">I", zlib.crc32(raw[12:29]))
    (tmp_path / "in.png").write_bytes(raw)
    with pytest.raises(InputError, match="50,000,000"):
        read_picture(tmp_path / "in.png")


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_stack_of_pages_is_refused(tmp_path, dtype):
    tifffile.imwrite(tmp_path / "in.tif", np.ones((2, 5, 6), dtype), photometric="minisblack")
    with pytest.raises(InputError, match="holds 2 images"):
        read_picture(tmp_path / "in.tif")


@pytest.mark.parametrize("name", ["in.png", "in.tif"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_cut_file_is_refused(tmp_path, name, dtype):
    path = save(tmp_path / name, noise(3, dtype))
    path.write_bytes(path.read_bytes()[:-60])
    with pytest.raises(InputError, match="cannot be read"):
        read_picture(path)
