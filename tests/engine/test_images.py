"""Tasks with images: reading them, the tiers that are shown them, and a real model that sees."""

import base64
import io
import json

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

import hive
from hive.cascade.ladder import SEEING_MODEL
from hive.models import naming, store


def picture(text="4817", form="PNG"):
    image, file = Image.new("RGB", (320, 240), "white"), io.BytesIO()
    ImageDraw.Draw(image).text((30, 90), f"Total: {text}", "black", ImageFont.load_default(40))
    image.save(file, form)
    return file.getvalue()


def test_a_real_model_reads_an_image_and_does_not_encode_it_twice(users_cache):
    with hive.Hive(SEEING_MODEL, max_tokens=16) as h:
        first = h.ask("What is the total?", image=picture())
        again = h.ask("Which number is written here?", image=picture())
        other = h.ask("What is the total?", image=picture("2093"))
    assert first.path == "P6" and "4817" in first.answer and "4817" in again.answer and "2093" in other.answer
    assert again.usage.cached_tokens > 64 > other.usage.cached_tokens


def test_a_real_model_that_cannot_see_refuses(cli, smol, tmp_path):
    (path := tmp_path / "a.png").write_bytes(picture())
    code, out, err = cli("ask", "What is this?", "--image", path, "-m", smol[0])
    assert (code, out) == (1, "") and "cannot see images" in err


def test_another_model_s_projector_costs_only_the_task_with_the_image(users_cache, smol, tmp_path):
    (tmp_path / "text.gguf").symlink_to(smol[0])
    (tmp_path / "mmproj-F16.gguf").symlink_to(store.find_projector(store.fetch(SEEING_MODEL)))
    with hive.Hive(tmp_path / "text.gguf", max_tokens=2) as h:
        shown, plain = h.map([hive.Task("What?", image=picture()), "Hello"])
    assert "is for another model" in shown.error and plain.attempts


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "GIF"])
def test_a_blind_tier_is_passed_over_and_an_endpoint_gets_only_the_upright_pixels(endpoint, toy, form):
    remote, exif, notes = endpoint("A total."), Image.Exif(), PngImagePlugin.PngInfo()
    exif[0x0112], exif[0x013B] = 6, "private"  # turned, and its author
    notes.add_text("place", "private")
    about = {"exif": exif, "comment": b"private", "xmp": b"private", "pnginfo": notes}
    (original := Image.open(io.BytesIO(picture()))).save(file := io.BytesIO(), form, **about)
    with hive.Hive(toy, remote.url) as h:
        result = h.ask("What is this?", image=file.getvalue() + b"private")
    assert [attempt.tier for attempt in result.attempts] == [1]
    image, words = remote.bodies[0]["messages"][0]["content"]
    head, _, data = image["image_url"]["url"].partition(",")
    assert head == f"data:image/{form.lower()};base64" and words == {"type": "text", "text": "What is this?"}
    assert b"private" in file.getvalue() and b"private" not in (sent := base64.b64decode(data))
    upright = original if form == "GIF" else original.rotate(-90, expand=True)
    assert np.abs(np.array(Image.open(io.BytesIO(sent)).convert("RGB"), float) - upright).mean() < 1


def test_a_repair_is_shown_the_image_and_another_image_is_no_cache_hit(script, tmp_path):
    [tier] = script(["2 + 2 = 5\nFinal answer: 5", "Final answer: 4", "Final answer: 6"])
    tier.has_vision = True
    with hive.Hive(cache=tmp_path / "cache.db") as h:
        paths = [h.ask("Total?", kind="number", image=picture(text)).path for text in "446"]
    assert paths == ["P6", "P0", "P6"] and [len(request.images) for request in tier.requests] == [1, 1, 1]


def test_a_task_file_names_images_beside_it_and_a_missing_one_costs_only_its_row(cli, script, tmp_path):
    (tmp_path / "a.png").write_bytes(picture())
    (tasks := tmp_path / "tasks.csv").write_text("Prompt,Image\nWhat?,a.png\nWhat?,b.png\nWhy?,\n")
    script(lambda _: "That.")[0].has_vision = True
    assert "cannot read the image" in cli("run", tasks, "--out", tmp_path / "run")[2]
    items = json.loads((tmp_path / "run/report.json").read_text())["items"]
    assert [item["path"] for item in items] == ["P6", None, "P1"]
    (tmp_path / "a.png").write_bytes(picture("1"))
    assert "the task set's images" in cli("run", tasks, "--out", tmp_path / "run")[2]


def test_transparency_is_shown_on_white_and_a_photograph_upright():
    file, turned = io.BytesIO(), Image.Exif()
    turned[0x0112] = 6
    Image.new("RGBA", (2, 1)).save(file, "PNG", exif=turned)
    assert hive.Task("?", image=file.getvalue()).images[0].rgb() == (1, 2, b"\xff" * 6)


def test_sixteen_bits_of_grey_are_scaled():
    Image.new("I;16", (1, 1), 257 * 100).save(file := io.BytesIO(), "PNG")
    assert hive.Task("?", image=file.getvalue()).images[0].rgb()[2] == bytes([100] * 3)


def huge():
    Image.new("1", (8000, 8000)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (b"text", "not a PNG"),
        (picture()[:-200], "damaged"),
        (huge(), "too large"),
        ([picture()] * 9, "8 images"),
        (7, "a path, or bytes"),
    ],
    ids=["text", "cut", "huge", "many", "number"],
)
def test_a_bad_image_is_refused(image, message):
    with pytest.raises(hive.HiveError, match=message):
        hive.Task("?", image=image)


@pytest.mark.parametrize(
    ("files", "chosen"),
    [
        (["mmproj-F16.gguf"], "mmproj-F16.gguf"),
        (["mmproj-model-f16.gguf", "mmproj-Seer-2B-f16.gguf"], "mmproj-Seer-2B-f16.gguf"),
        (["mmproj-model-f16-2B.gguf", "mmproj-model-f16-12B.gguf"], "mmproj-model-f16-2B.gguf"),
        (["mmproj-model-f16-12B.gguf", "mmproj-1.2B.gguf"], None),
        (["mmproj_model_bf16.gguf", "mmproj-F32.gguf"], "mmproj_model_bf16.gguf"),
        (["mmproj-Other-f16.gguf", "Seer-2B-F16.gguf"], None),
    ],
)
def test_a_model_takes_no_other_model_s_projector(files, chosen):
    assert naming.projector_named_for("Seer-2B-Q4_K_M.gguf", files) == chosen
