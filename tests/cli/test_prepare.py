from chestxai_jax import models
from chestxai_jax.cli.main import main
from input_pipeline import DataConfig, images, load_dataset
from input_pipeline.phantoms import write_phantoms


def test_images_are_decoded_and_weights_fetched(tmp_path, monkeypatch):
    data = write_phantoms(tmp_path / "data", per_class=3, size=64, seed=1)
    fetched = []
    monkeypatch.setattr(models, "fetch_weights", lambda config: fetched.append(config.model.pretrained))
    main(["prepare", "--config=dual_pachi", f"--data={data}", "--config.data.image_size=100"])
    assert fetched == [True]

    monkeypatch.setattr(images, "first_bytes", None)  # opening any image would now fail
    assert load_dataset(DataConfig(sources=(str(data),), image_size=100)).pixels.shape == (9, 100, 100, 1)
