"""A picture gives the same pixels however it was saved, and a focal length only if it is the camera's whole frame."""

import struct
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from imagecodecs import png_encode
from PIL import ExifTags, Image

from posecore import PosewrightError, read_photograph
from posecore.io.depth import read_depth
from posecore.io.photographs import SequenceBits, read_page
from posecore.io.picture_files import open_picture
from render.dataset.backgrounds import choose_pictures, make_backgrounds
from support import ROOT, outside

Tag = ExifTags.Base
BYTES = np.random.default_rng(0).integers(0, 220, (12, 16, 3), np.uint8)


def widened(bits, values=BYTES):
    return np.rint(values * ((2**bits - 1) / 255)).astype(np.uint16)


def netpbm(values, white):
    header = f"P{6 if values.ndim == 3 else 5}\n# a note\n{values.shape[1]} {values.shape[0]}\n{white}\n"
    return header.encode() + values.astype(">u2" if white > 255 else "u1").tobytes()


def png(values, significant=None):
    content = png_encode(np.ascontiguousarray(values))
    if significant is None:
        return content
    chunk = b"sBIT" + bytes([significant] * 3)
    return content[:33] + struct.pack(">I", 3) + chunk + struct.pack(">I", zlib.crc32(chunk)) + content[33:]


def saved(name, content):
    Path(name).write_bytes(content)
    return Path(name)


def tiff(values, **options):
    tifffile.imwrite("a.tif", values, photometric="rgb", **options)
    return Path("a.tif")


def assert_shows(photograph, wanted=BYTES):
    assert np.abs(np.asarray(photograph.pixels, int) - wanted).max() <= 1


UNSTATED = {
    "png": lambda values: saved("a.png", png(values)),
    "png with alpha": lambda values: saved("a.png", png(np.dstack([values, np.full_like(values[..., 0], 65535)]))),
    "opened png": lambda values: Image.open(saved("a.png", png(values))),
    "tiff": lambda values: tiff(values, compression="lzw"),
    "planar tiff": lambda values: tiff(np.moveaxis(values, 2, 0), planarconfig="separate", byteorder=">"),
    "ppm": lambda values: saved("a.ppm", netpbm(values, 65535)),
    "array": lambda values: values,
}


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
@pytest.mark.parametrize("form", UNSTATED)
def test_a_cameras_bits_in_16_are_read_and_the_guess_is_told(form, bits):
    photograph = read_photograph(UNSTATED[form](widened(bits)))
    assert_shows(photograph)
    assert photograph.bits_doubt is None if bits == 16 else f"read as {bits} bits" in photograph.bits_doubt


STATED = {
    "maxval": lambda values: saved("a.ppm", netpbm(widened(12, values), 4095)),
    "odd maxval": lambda values: saved("a.ppm", netpbm(np.rint(values * (1000 / 255)), 1000)),
    "text": lambda values: saved("a.ppm", b"P3 16 12 255\n" + " ".join(map(str, values.ravel())).encode()),
    "sBIT, not stretched": lambda values: saved("a.png", png(widened(12, values), 12)),
    "sBIT, stretched": lambda values: saved("a.png", png(widened(12, values) << 4, 12)),
    "MaxSampleValue": lambda values: tiff(widened(12, values), extratags=[(281, "H", 3, (4095,) * 3)]),
    "widened bytes": lambda values: saved("a.png", png(widened(16, values))),
    "floats": lambda values: tiff(values / np.float32(255)),
}


@pytest.mark.parametrize("darker", [1, 6])
@pytest.mark.parametrize("form", STATED)
def test_a_dark_picture_stays_dark_where_the_file_says_what_white_is(form, darker):
    photograph = read_photograph(STATED[form](BYTES // darker))
    assert_shows(photograph, BYTES // darker)
    assert photograph.bits_doubt is None


def test_a_tiff_of_12_packed_bits_stays_dark():
    nibbles = "".join(f"{value:03x}" for value in widened(12, BYTES // 6).ravel())
    path = tiff(iter([bytes.fromhex(nibbles)]), shape=BYTES.shape, dtype="u2", compression="packbits")
    with tifffile.TiffFile(path, mode="r+b") as file:
        file.pages[0].tags["BitsPerSample"].overwrite((12, 12, 12))
        file.pages[0].tags["Compression"].overwrite(1)
    assert_shows(read_photograph(path), BYTES // 6)


def test_the_frames_of_a_sequence_are_brightened_alike():
    wanted = [BYTES // 20, BYTES, BYTES // 6]
    paths = [saved(f"{index}.png", png(widened(12, values))) for index, values in enumerate(wanted)]
    sequences = SequenceBits(paths)
    for path, values in zip(paths, wanted, strict=True):
        with open_picture(path) as file:
            assert_shows(read_page(file, path, 0, sequences=sequences), values)
        told = read_photograph(path, bits=12)
        assert_shows(told, values)
        assert told.bits_doubt is None
    with pytest.raises(PosewrightError, match="10 bits cannot hold"):
        read_photograph(paths[1], bits=10)


def test_floats_a_little_past_one_are_not_black():
    values = BYTES / 255
    values[0, 0] = 1.04
    assert np.array_equal(np.asarray(read_photograph(values).pixels)[1:], BYTES[1:])


def test_a_deep_picture_is_turned_upright():
    assert_shows(read_photograph(tiff(np.rot90(widened(12)), extratags=[(Tag.Orientation, "H", 1, 6)])))


def test_backgrounds_of_12_bits_are_not_black_and_other_files_are_named(capsys):
    saved("a.png", png(widened(12, np.full_like(BYTES, 200))))
    saved("b.cr2", b"")
    assert (make_backgrounds(choose_pictures(Path(), 32, 0), 32, 0) == 200).all()
    assert "b.cr2" in capsys.readouterr().err


@given(white=st.integers(256, 65535), channels=st.sampled_from([1, 3]))
def test_depth_is_not_stretched_by_any_maxval(tmp_path_factory, white, channels):
    depth = np.linspace(0, white, 12).astype(np.uint16).reshape(3, 4)
    path = tmp_path_factory.getbasetemp() / "depth.pnm"
    path.write_bytes(netpbm(np.dstack([depth] * channels).squeeze(), white))
    assert np.array_equal(read_depth(path).depth, depth)


@pytest.mark.parametrize("name", ["a.tif", "a.gif", "a.webp", "a.png"])
def test_every_page_can_be_read_and_none_is_dropped_unsaid(name, capsys):
    first, *others = (Image.new("RGB", (16, 12), (grey,) * 3) for grey in (40, 120, 200))
    first.save(name, save_all=True, append_images=others, lossless=True)
    assert [read_photograph(name, page=page).pixels.getpixel((0, 0))[0] for page in range(3)] == [40, 120, 200]
    read_photograph(name)
    assert "3 pages" in capsys.readouterr().err


def test_previews_are_not_pages():
    with tifffile.TiffWriter("a.tif") as file:
        file.write(BYTES[::2, ::2], subfiletype=1)
        file.write(BYTES)
    assert_shows(read_photograph("a.tif"))
    Image.fromarray(BYTES).save("a.jpg", "MPO", save_all=True, append_images=[Image.new("RGB", (4, 4))])
    with open_picture(Path("a.jpg")) as file:
        assert file.pages == 1


def test_avif_is_read():
    Image.new("RGB", (16, 12), (200, 120, 40)).save("a.avif", quality=100)
    assert read_photograph("a.avif").pixels.getpixel((8, 6)) == pytest.approx((200, 120, 40), abs=3)


def test_heic_is_read_upright_with_its_focal_length():
    """The file is 64x48, red on the left and blue on the right, and says to turn it clockwise."""
    photograph = read_photograph(saved("phone.jpg", (ROOT / "tests/fixtures/turned.heic").read_bytes()))
    assert photograph.pixels.size == (48, 64)
    assert photograph.pixels.getpixel((24, 8)) == pytest.approx((200, 40, 40), abs=6)
    assert photograph.focal_px == pytest.approx(48.1, abs=0.1)


def jpeg(size, xmp=b"", **tags):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif).update({Tag[name]: value for name, value in tags.items()})
    exif.get_ifd(ExifTags.IFD.Exif)[Tag.FocalLengthIn35mmFilm] = 26
    Image.new("RGB", size).save("a.jpg", exif=exif, xmp=xmp)
    return read_photograph("a.jpg")


TAKEN = {"ExifImageWidth": 400, "ExifImageHeight": 300}
SENSOR = {"FocalLength": 6.0, "FocalPlaneXResolution": 500.0, "FocalPlaneResolutionUnit": 3}


@pytest.mark.parametrize(("size", "tags"), [((400, 300), {}), ((400, 300), TAKEN | SENSOR), ((300, 400), TAKEN)])
def test_a_whole_frame_has_its_focal_length(size, tags):
    photograph = jpeg(size, **tags)
    assert (photograph.focal_px, photograph.doubt) == (pytest.approx(300.5, abs=0.1), None)


@pytest.mark.parametrize(
    ("size", "tags", "sign"),
    [
        ((200, 150), TAKEN, "was 400x300"),
        ((230, 200), {}, "shape"),
        ((200, 150), SENSOR, "sensor"),
        ((200, 150), {"xmp": b'<rdf:Description crs:HasCrop="True"/>'}, "editor"),
    ],
)
def test_a_cropped_frame_has_none(size, tags, sign):
    photograph = jpeg(size, **tags)
    assert photograph.focal_px is None
    assert sign in photograph.doubt


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", ["maxval", "sBIT, stretched", "MaxSampleValue"])
def test_a_mangled_deep_picture_is_read_or_refused(form):
    path, random = STATED[form](BYTES), np.random.default_rng(0)
    whole = path.read_bytes()
    for start in random.integers(0, 200, 60):
        path.write_bytes(whole[:start] + random.bytes(2) + whole[start + 2 :])
        with suppress(PosewrightError):
            assert read_photograph(path).pixels.mode == "RGB"
    path.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(PosewrightError, match=path.name):
        read_photograph(path)


def test_the_reported_pictures_give_the_values_of_their_plain_twins():
    folder = outside("reported/pictures")
    assert_shows(read_photograph(folder / "bracket_12bit.png"), np.asarray(Image.open(folder / "bracket_8bit.png")))
    assert np.array_equal(read_depth(folder / "hand_max32767.pgm").depth, read_depth(folder / "hand.png").depth)
