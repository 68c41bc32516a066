"""Make the basis in which regions are stored. Collections depend on the shipped one.

python -m benchmarks.ranking.region_basis DATA
"""

import sys

import torch
import torch.nn.functional as F
from safetensors.torch import save_file

import mmsearch
from benchmarks.labelled import labelled
from mmsearch.encoders.regions import BASIS, cluster
from mmsearch.index.regions import WIDTH
from mmsearch.models.model import scorer_of

PHOTOS = 500
CENTERING, SHARE_OF_ANY_QUERY = 0.6, 0.5
EVENING = 0.25  # the power of an axis's variance that it is divided by: least error on coco/val


@torch.inference_mode()
def main(data):
    scorer = scorer_of(mmsearch.load_model(device="cpu"))
    encoder = scorer.encoder
    tower, head = encoder.image_tower(), encoder.patch_head()
    pixels = (torch.tensor(encoder.prepare(path)) for path in labelled(data, "fit").paths[:PHOTOS])
    patches = torch.cat([head(tower.tokens(each[None])) for each in pixels])
    centre = patches.mean((0, 1))
    regions = cluster(F.normalize(patches - centre, dim=-1))[0].flatten(0, 1)

    # The axes along which scores vary most, as in index/first_pass.py, turned at random so that
    # every coordinate is about normal and takes two bits equally well.
    sentences = scorer.sentence_bank.vectors()
    queries, features = F.normalize(sentences - CENTERING * sentences.mean(0)), len(centre)
    moment = queries.T @ queries / len(queries)
    weights = torch.linalg.cholesky(moment + SHARE_OF_ANY_QUERY * torch.eye(features) / features)
    variances, axes = torch.linalg.eigh((regions @ weights).T.cov())
    axes, evening = axes[:, -WIDTH:], (variances[-WIDTH:] / variances[-WIDTH:].mean()) ** EVENING
    turn = torch.linalg.qr(torch.randn(WIDTH, WIDTH, generator=torch.manual_seed(0)))[0]
    to_regions = weights @ axes / evening @ turn * features**0.5
    to_queries = torch.linalg.inv(weights).T @ axes * evening @ turn / features**0.5
    basis = {"centre": centre, "regions": to_regions.T, "queries": to_queries.T}
    save_file({name: tensor.half().contiguous() for name, tensor in basis.items()}, BASIS)


if __name__ == "__main__":
    main(sys.argv[1])
