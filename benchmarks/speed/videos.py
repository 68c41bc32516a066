"""Indexing 1080p H.264: python -m benchmarks.speed.videos DATA_FOLDER

The footage pans across real photos, with a cut every five seconds, at 30 frames and about 12 Mbit a
second. It is kept in the cache folder. Run this on an idle machine.
"""

import argparse
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import av
from PIL import Image

from benchmarks.generated_videos import write_video
from benchmarks.stopwatch import cpu_name
from mmsearch.runtime.cache_folder import cache_folder

RATE, SCENES, SECONDS_A_SCENE = 30, 12, 5
KEYFRAMES = {"every second, as from a phone": "30", "only at cuts": "250"}
LONG_MINUTES = 120
ADD = """
import sys, tempfile, time, mmsearch
with tempfile.TemporaryDirectory() as folder:
    photos = mmsearch.Collection(folder)
    photos.add(sys.argv[1])
    start = time.perf_counter()
    assert photos.add(sys.argv[2], videos=True).added == 1
    print(time.perf_counter() - start)
print(next(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line))
"""


def panning(photos: list[Path]) -> Iterator[Image.Image]:
    for path in photos:
        scene = Image.open(path).convert("RGB").resize((2520, 1380))
        for step in range(RATE * SECONDS_A_SCENE):
            yield scene.crop((4 * step, 2 * step, 4 * step + 1920, 2 * step + 1080))


def repeated(source: Path, target: Path, times: int) -> Path:
    with av.open(source) as original, av.open(target, "w") as copy:
        stream = copy.add_stream_from_template(picture := original.streams.video[0])
        for turn in range(times):
            original.seek(0)
            for packet in filter(lambda packet: packet.size, original.demux(picture)):
                packet.pts += turn * picture.duration
                packet.dts += turn * picture.duration
                packet.stream = stream
                copy.mux(packet)
    return target


def report(name: str, video: Path, minutes: int, warm_up: Path) -> None:
    command = [sys.executable, "-c", ADD, warm_up, video]
    took, peak = map(float, subprocess.run(command, check=True, capture_output=True).stdout.split())
    size = f"{minutes} min, {video.stat().st_size / 1e9:.2f} GB"
    print(
        f"| {size} | {name} | {60 * minutes / took:.0f}× | {peak * 1024 / 1e9:.2f} GB |", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    photos = sorted((parser.parse_args().data / "coco/val").iterdir())[:SCENES]
    print(
        f"{cpu_name()}\n\n| video | keyframes | times real time | peak memory |\n|---|---|---|---|"
    )
    for name, interval in KEYFRAMES.items():
        video = cache_folder() / "benchmarks" / f"1080p-{interval}.mp4"
        if not video.exists():
            options = {"preset": "veryfast", "g": interval, "b": "12M"}
            write_video(video.with_stem("partial"), panning(photos), rate=RATE, **options).rename(
                video
            )
        report(name, video, 1, photos[0])
    long = repeated(video, video.with_stem("long"), LONG_MINUTES)
    try:
        report(name, long, LONG_MINUTES, photos[0])
    finally:
        long.unlink()


if __name__ == "__main__":
    main()
