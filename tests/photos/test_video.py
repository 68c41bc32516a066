import io
import random
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from benchmarks.cheap_model import picture
from benchmarks.generated_videos import held, write_video
from mmsearch.errors import PhotoError
from mmsearch.photos.decoding.decode import load_image
from mmsearch.photos.metadata.merge import read_metadata
from mmsearch.photos.source import VideoFrame
from mmsearch.photos.videos import scenes as video_scenes
from mmsearch.photos.videos.clip import clip_webm
from mmsearch.photos.videos.reading import HLG, PQ, as_played, open_video
from tests.photos.interlaced import write_interlaced

SLIDES = [picture(seed, 64) for seed in range(4)]


def scenes(path):
    with open_video(path) as video:
        return list(video_scenes.scene_frames(video, video.duration(), 64))


def slide_in(image):
    return int(np.argmin([abs(np.asarray(image, int) - np.asarray(s)).mean() for s in SLIDES]))


@pytest.mark.parametrize(
    "suffix", [".mp4", ".mov", ".mkv", ".webm", ".avi", ".mts", ".flv", ".tod"]
)
def test_every_scene_has_a_frame_that_is_found_again_at_its_time(tmp_path, suffix):
    found = scenes(path := write_video(tmp_path / f"a{suffix}", held(SLIDES, 3)))
    assert sorted({slide_in(image) for _, image in found}) == [0, 1, 2, 3]
    for seconds, image in found:
        again = load_image(VideoFrame(str(path), seconds), min_side=64)
        assert slide_in(again) == slide_in(image) == int((seconds + 0.05) // 3)
    assert read_metadata(path)["duration"] == pytest.approx(12, abs=0.3)


def test_scenes_are_found_between_distant_keyframes(tmp_path):
    path = write_video(tmp_path / "a.mp4", held(SLIDES, 3), g="1000", sc_threshold="0")
    assert [slide_in(image) for _, image in scenes(path)] == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("rate", "seconds", "options"),
    [
        (30, 1, {"g": "60", "sc_threshold": "0"}),
        (30, 0.5, {"g": "30", "sc_threshold": "0"}),
        (Fraction(1, 5), 5, {"x264-params": "b-adapt=0:scenecut=0"}),
    ],
)
def test_each_short_scene_and_each_slide_has_one_frame(tmp_path, rate, seconds, options):
    order = [0, 1, 0, 2, 3, 2, 1, 3]
    frames = [SLIDES[slide] for slide in order for _ in range(round(rate * seconds))]
    path = write_video(tmp_path / "a.mp4", frames, rate=rate, **options)
    assert [slide_in(image) for _, image in scenes(path)] == order


def test_a_slow_fade_leads_to_a_new_scene(tmp_path):
    fade = [Image.blend(*SLIDES[:2], step / 15) for step in range(15)]
    path = write_video(tmp_path / "a.mp4", [*held(SLIDES[:1], 1), *fade, *held(SLIDES[1:2], 1)])
    assert {slide_in(image) for _, image in scenes(path)} == {0, 1}


def test_a_keyframe_of_two_packets(tmp_path):
    write_interlaced(path := tmp_path / "a.MTS", SLIDES[:3])
    assert [slide_in(image.resize((64, 64))) for _, image in scenes(path)] == [0, 1, 2]


def test_a_long_video_has_a_bounded_number_of_frames_from_all_of_it(tmp_path, monkeypatch):
    monkeypatch.setattr(video_scenes, "MOST_MOMENTS", 6)
    frames = held((picture(seed, 64) for seed in range(60)), 1)
    times = [seconds for seconds, _ in scenes(write_video(tmp_path / "a.mp4", frames, g="10"))]
    assert len(times) <= 6 and times[-1] > 45


def test_a_blank_frame_stands_only_for_a_video_that_has_nothing_else(tmp_path):
    black = Image.new("RGB", (64, 64))
    assert (
        min(t for t, _ in scenes(write_video(tmp_path / "a.mp4", held([black, SLIDES[0]], 3)))) >= 3
    )
    assert len(scenes(write_video(tmp_path / "b.mp4", held([black], 9)))) == 1


def test_the_date_and_the_place(tmp_path):
    tags = {"creation_time": "2021-07-04T12:00:00Z", "location": "+38.7223-009.1393/"}
    fields = read_metadata(write_video(tmp_path / "a.mp4", held(SLIDES[:1], 1), tags=tags))
    assert (fields["taken"][:19], fields["city"]) == ("2021-07-04T13:00:00", "Lisbon")


def test_real_videos_are_upright_and_not_washed_out(data_folder):
    for path in (data_folder / "videos").glob("*.*"):
        fields, image = read_metadata(path), load_image(VideoFrame(str(path), 0), min_side=10_000)
        with av.open(path) as file:
            frame = next(file.decode(video=0))
        stored = (frame.width, frame.height)
        assert image.size == (fields["width"], fields["height"])
        assert image.size == (stored[::-1] if frame.rotation % 180 else stored)
        low, high = image.convert("L").getextrema()
        assert frame.color_trc not in (HLG, PQ) or high - low > 200


@pytest.mark.parametrize(("transfer", "white", "grey"), [(HLG, 0.75, 0.38), (PQ, 0.58, 0.38)])
def test_the_reference_levels_of_hdr_are_white_and_middle_grey(transfer, white, grey):
    """ITU-R BT.2408, table 1."""
    levels = []
    for signal in (0, grey, white, 1):
        pixels = np.full((16, 16, 3), round(65535 * signal), np.uint16)
        frame = av.VideoFrame.from_ndarray(pixels, "rgb48le")
        frame.color_trc = transfer
        levels.append(as_played(frame, None, 16).getpixel((8, 8))[1])
    assert levels[0] == 0 and 90 < levels[1] < 125 and 215 < levels[2] < levels[3]


def test_files_without_a_whole_picture_say_why(tmp_path):
    whole = write_video(tmp_path / "whole.mkv", held([picture(s, 64) for s in range(20)], 1))
    (tmp_path / "cut.mkv").write_bytes(whole.read_bytes()[: whole.stat().st_size // 2])
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile whole.mkv\n")
    with av.open(tmp_path / "sound.mp4", "w") as file:
        stream = file.add_stream("aac", 8000)
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.int16), layout="mono")
        frame.sample_rate = 8000
        file.mux([*stream.encode(frame), *stream.encode(None)])
    for name, reason in {
        "cut.mkv": "cut off",
        "list.mp4": "damaged",
        "sound.mp4": "no picture",
    }.items():
        with pytest.raises(PhotoError, match=reason):
            scenes(tmp_path / name)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi"])
def test_damage_gives_frames_or_a_photo_error(tmp_path, suffix):
    whole = write_video(path := tmp_path / f"a{suffix}", held(SLIDES, 1)).read_bytes()
    chance, outcomes = random.Random(0), set()
    for _ in range(100):
        damaged = bytearray(whole[: chance.choice([len(whole), chance.randrange(len(whole))])])
        for _ in range(10 if damaged else 0):
            damaged[chance.randrange(len(damaged))] = chance.randrange(256)
        path.write_bytes(damaged)
        read_metadata(path)
        try:
            outcomes.add(bool(scenes(path)))
        except PhotoError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}


def test_a_clip_starts_at_its_moment(tmp_path):
    path = write_video(tmp_path / "a.mp4", held(SLIDES, 3), g="1000", sc_threshold="0")
    with av.open(io.BytesIO(clip_webm(str(path), 4, 4))) as clip:
        frames = list(clip.decode(video=0))
    assert [slide_in(frames[place].to_image()) for place in (0, -1)] == [1, 2]
    assert frames[-1].time == pytest.approx(4, abs=0.2)


def test_a_clip_keeps_the_sound(data_folder):
    [path] = (data_folder / "videos").glob("*270_rotated.mp4")
    with av.open(io.BytesIO(clip_webm(str(path), 0, 1))) as clip:
        assert sum(frame.samples for frame in clip.decode(audio=0)) > 24_000
