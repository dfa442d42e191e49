import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps, PngImagePlugin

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
    np.testing.assert_allclose(picture.values()[~picture.holes], colours[~picture.holes])

    picture.write(out := tmp_path / f"out{suffix}", np.full(colours.shape, 1e9), everywhere=False)
    if alpha:
        pixels[2, 3] = np.iinfo(dtype).max
    back = imagecodecs.png_decode(out.read_bytes()) if suffix == ".png" else tifffile.imread(out)
    assert back.dtype == dtype
    np.testing.assert_array_equal(back, pixels.squeeze())


def test_a_palette_with_a_clear_entry(tmp_path):
    image = Image.new("P", (3, 2), 1)
    image.putpalette([0, 0, 0, 90, 90, 90])
    image.putpixel((2, 1), 0)
    image.save(tmp_path / "in.png", transparency=0)
    values = read_picture(tmp_path / "in.png").values()
    np.testing.assert_allclose(values, np.dstack([[[90, 90, 90], [90, 90, np.nan]]] * 3))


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


def mended(path, out, value=77, **options):
    picture = read_picture(path, **options)
    picture.check_output(out)
    picture.write(out, np.full(picture.pixels.shape, float(value)), everywhere=False)
    return picture


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_a_turned_file_is_seen_upright_and_stays_turned(tmp_path, suffix, orientation):
    pixels, exif = noise(1, np.uint8)[:, :, 0], Image.Exif()
    pixels[1, 3], exif[274] = 0, orientation
    Image.fromarray(pixels).save(path := tmp_path / f"in{suffix}", exif=exif)
    picture = mended(path, out := tmp_path / f"out{suffix}", markers=["0"])
    tagged = Image.fromarray(pixels)
    tagged.info["exif"] = exif.tobytes()
    np.testing.assert_array_equal(picture.pixels[:, :, 0], ImageOps.exif_transpose(tagged))
    np.testing.assert_array_equal(imagecodecs.imread(out), np.where(pixels, pixels, 77))
    np.testing.assert_array_equal(
        read_picture(out).pixels, np.where(picture.missing, 77, picture.pixels)
    )


@pytest.mark.parametrize("dtype", ["i1", "u1", ">i2", "u4", "i8", "f4", "f8"])
@pytest.mark.parametrize(("bands", "planar"), [(1, None), (2, "contig"), (5, "separate")])
def test_a_map_keeps_all_but_its_holes(tmp_path, dtype, bands, planar):
    pixels = np.random.default_rng(0).integers(-(2**62), 2**62, (bands, 6, 7)).astype(dtype)
    pixels[pixels == 99], pixels[-1, 2, 3] = 98, 99
    pixels = np.moveaxis(pixels, 0, 2) if planar == "contig" else pixels.squeeze()
    tags = [(42113, "s", 0, "99"), (33550, "d", 3, (30.0, 30, 0)), (34737, "s", 0, "WGS 84|")]
    options = {"planarconfig": planar, "iccprofile": b"profile!", "description": "Höhe".encode()}
    tifffile.imwrite(path := tmp_path / "in.tif", pixels, photometric=1, extratags=tags, **options)
    assert mended(path, tmp_path / "out.tif").missing.sum() == 1
    with tifffile.TiffFile(path) as before, tifffile.TiffFile(tmp_path / "out.tif") as after:
        assert after.asarray().dtype == before.asarray().dtype
        np.testing.assert_array_equal(after.asarray(), np.where(pixels == 99, 77, pixels))
        for code in (42113, 33550, 34737, 34675, 270, 262):
            assert after.pages[0].tags[code].value == before.pages[0].tags[code].value


def test_no_fill_is_the_no_data_value_and_a_zero_band_is_no_hole(tmp_path):
    pixels = np.uint8([[[255, 0, 0], [0, 0, 0]]])
    tifffile.imwrite(tmp_path / "in.tif", pixels, photometric=2, extratags=[(42113, "s", 0, "0")])
    mended(tmp_path / "in.tif", tmp_path / "out.tif", value=-3)
    assert tifffile.imread(tmp_path / "out.tif").tolist() == [[[255, 0, 0], [1, 1, 1]]]


@pytest.mark.parametrize("mode", ["RGB", "I;16"])
def test_a_png_keeps_its_profile_and_its_text(tmp_path, mode):
    text = PngImagePlugin.PngInfo()
    text.add_text("Author", "Ann")
    text.add(b"gAMA", struct.pack(">I", 45455))
    image = Image.new(mode, (4, 3), 9)
    image.save(tmp_path / "in.png", icc_profile=b"profile!", dpi=(300, 300), pnginfo=text)
    mended(tmp_path / "in.png", tmp_path / "out.png")
    with Image.open(tmp_path / "in.png") as before, Image.open(tmp_path / "out.png") as after:
        assert (after.mode, after.info) == (before.mode, before.info)


@pytest.mark.parametrize("source", [".png", ".tif", ".jpg"])
@pytest.mark.parametrize("target", [".png", ".tif", ".jpg"])
def test_the_profile_goes_into_any_format(tmp_path, source, target):
    Image.new("RGB", (4, 3), "red").save(tmp_path / f"in{source}", icc_profile=b"profile!")
    mended(tmp_path / f"in{source}", tmp_path / f"out{target}")
    with Image.open(tmp_path / f"out{target}") as after:
        assert (after.size, after.info["icc_profile"]) == ((4, 3), b"profile!")


@pytest.mark.parametrize(("mode", "compression"), [("P", "raw"), ("1", "group4"), ("RGB", "jpeg")])
def test_tiffs_of_other_kinds_look_as_they_did(tmp_path, mode, compression):
    if compression == "group4" and 4 not in tifffile.TIFF.DECOMPRESSORS:
        pytest.skip("This release of imagecodecs has no fax codec.")
    image = Image.fromarray(noise(3, np.uint8)).resize((16, 16)).convert(mode)
    image.save(tmp_path / "in.tif", compression=compression)
    mended(tmp_path / "in.tif", tmp_path / "out.tif")
    with Image.open(tmp_path / "in.tif") as before, Image.open(tmp_path / "out.tif") as after:
        np.testing.assert_allclose(after.convert("RGB"), before.convert("RGB"), atol=2)


def test_pages_that_run_in_a_circle_are_refused(tmp_path):
    tifffile.imwrite(path := tmp_path / "in.tif", np.ones((4, 5), np.uint8))
    raw = bytearray(path.read_bytes())
    link = 10 + 12 * int.from_bytes(raw[8:10], "little")
    raw[link : link + 4] = raw[4:8]
    path.write_bytes(raw)
    with pytest.raises(InputError, match="images"):
        read_picture(path)
