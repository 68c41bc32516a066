import pytest

import mmsearch

CAPTIONS = {
    "astronaut": "a woman in an orange suit",
    "cat": "a cat with green eyes",
    "coffee": "some coffee on a table",
    "rocket": "a rocket at night",
}
QUICK = {"units": 64, "epochs": 12, "patience": 12, "batch_size": 10, "learning_rate": 0.008}
QUICK |= {"dropout": 0, "image_dropout": 0, "weight_decay": 0, "halving": False}


@pytest.fixture(scope="session")
def few_pairs(tmp_path_factory, sample_photos):
    """A data set of four real photos, each with its one caption twenty times."""
    rows = "".join(f"{sample_photos[name]},{caption}\n" for name, caption in CAPTIONS.items())
    path = tmp_path_factory.mktemp("pairs") / "captions.csv"
    path.write_text("image,caption\n" + rows * 20)
    return path


@pytest.fixture(scope="session")
def quick_train(few_pairs):
    def train(recipe, out, **changes):
        chen = (
            {} if recipe.startswith("bi-") else {"buckets": 512, "units": 24, "learning_rate": 0.02}
        )
        return mmsearch.train(recipe, few_pairs, out=out, **QUICK | chen | changes)

    return train


@pytest.fixture(scope="session")
def trained(tmp_path_factory, quick_train):
    """Each recipe's model, trained when it is first asked for."""
    models = {}

    def model(recipe):
        if recipe not in models:
            models[recipe] = quick_train(recipe, tmp_path_factory.mktemp(recipe))
        return models[recipe]

    return model


@pytest.fixture(scope="session")
def images(sample_photos):
    return [sample_photos[name] for name in CAPTIONS]


@pytest.fixture(scope="session")
def captions():
    return list(CAPTIONS.values())
