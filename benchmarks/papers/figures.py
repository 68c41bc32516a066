"""Wang et al.'s figures 6 and 7 and Chen & Zitnick's figure 2, on the first test photo."""

from benchmarks.papers.runs import Runs
from mmsearch.display.plots import plot_gates, plot_hidden_units, plot_visual_memory


def main() -> None:
    runs = Runs.from_command_line(__doc__, ["bi-lstm", "visual-memory"])
    for name in runs.names:
        lstm = name.startswith(("bi-", "one-"))
        for plot in (plot_gates, plot_hidden_units) if lstm else (plot_visual_memory,):
            path = runs.folder / f"{name}-{plot.__name__.removeprefix('plot_')}.png"
            plot(runs.model(name), runs.test.images[0]).savefig(path, dpi=70)
            print(path)


if __name__ == "__main__":
    main()
