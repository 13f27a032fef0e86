import json

import huggingface_hub
import numpy as np
import pytest

from mcm import InputError
from mcm.evaluation import descriptors
from mcm.io import pretrained
from mcm.kinds import loading


@pytest.fixture(scope="module")
def shoes():
    return loading.builtin("edges2shoes")[0]


def test_the_hubs_resnet_gives_timms_features():
    try:
        model = pretrained.load(descriptors.PRETRAINED)
    except pretrained.UnavailableError:
        pytest.skip("the Hugging Face hub cannot be reached")
    image = np.sin(np.arange(64 * 64 * 3, dtype=np.float32) / 50).reshape(1, 64, 64, 3) / 2 + 0.5
    features = descriptors.from_resnet(model, size=64)(image)[0]
    # What timm gives for this image: its three largest features, and the sum of all 512.
    assert np.argsort(-features)[:3].tolist() == [277, 309, 329]
    assert features.sum() == pytest.approx(29.2646, rel=1e-3)


def test_without_the_weights_the_name_says_what_was_used(shoes, monkeypatch):
    def unreachable(*arguments):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", unreachable)
    name, describe = descriptors.choose(descriptors.PRETRAINED, shoes)
    assert name.startswith("principal components of A and B, as timm/resnet18.a1_in1k could not")
    assert describe(shoes.b.sample(3)).shape == (3, 64)


@pytest.mark.parametrize("source", ["timm/resnet18.a1_inlk", "modles/resnet"])
def test_a_chosen_name_that_cannot_be_fetched_is_refused(source, shoes, monkeypatch):
    def missing(*arguments):
        raise FileNotFoundError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", missing)
    with pytest.raises(InputError, match=f"{source} is no folder.*spelling.*descriptor=pca"):
        descriptors.choose(source, shoes)


def test_a_function_by_name(shoes):
    assert descriptors.choose("numpy:square", shoes) == ("numpy:square", np.square)


def test_what_cannot_be_a_descriptor(shoes, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"architecture": "vit_base"}))
    refusals = {str(tmp_path): "vit_base", "numpy:nothing": "module:function", "resnet": "a folder"}
    for source, message in refusals.items():
        with pytest.raises(InputError, match=message):
            descriptors.choose(source, shoes)
    with pytest.raises(InputError, match="describes images"):
        descriptors.choose(descriptors.PRETRAINED, loading.builtin("segments")[0])
