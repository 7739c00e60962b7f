"""``rfgrn info``."""

from pathlib import Path

import click

from rfgrn.cli import options


@click.command()
@click.argument("path", type=options.PATH)
def info(path: Path) -> None:
    """Describe a data set or a model."""
    facts = _model_facts(path) if _is_safetensors(path) else _data_facts(path)
    for name, value in facts:
        click.echo(f"{name:<11}{value}")


def _is_safetensors(path: Path) -> bool:
    """Eight bytes of length, then JSON."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(10)[4:] == b'\0\0\0\0{"'


def _data_facts(path: Path) -> list[tuple[str, object]]:
    import numpy as np

    from rfgrn.data.load import load_dataset

    data = load_dataset(path)
    counts = zip(data.classes, np.bincount(data.y), strict=True)
    snr = "no labels"
    if data.snr_db is not None:
        snr = f"{data.snr_db.min():g} to {data.snr_db.max():g} dB, {len(np.unique(data.snr_db)):,} levels"
    return [
        ("Data set", data.description),
        ("Frames", f"{len(data):,} of {data.x.shape[2]:,} samples"),
        ("Classes", ", ".join(f"{name} ({count:,})" for name, count in counts)),
        ("SNR", snr),
        *(("Note", note) for note in data.notes),
    ]


def _model_facts(path: Path) -> list[tuple[str, object]]:
    from rfgrn.grn.head import ClassDensities
    from rfgrn.grn.model_file import read_model

    model = read_model(path, "cpu")
    recipe, origin = model.recipe, model.origin
    weights = sum(parameter.numel() for parameter in model.classifier.parameters())
    head = "softmax"
    if isinstance(densities := model.classifier.head, ClassDensities):
        head = f"MAP over {sum(len(mixture.weights) for mixture in densities.mixtures)} components"
    priors = zip(model.classes, model.classifier.log_prior.exp().tolist(), strict=True)
    return [
        ("Model", f"recipe {recipe.name}, rfgrn {origin.release}"),
        ("Input", f"frames of {model.classifier.length:,} samples, scaled to unit power"),
        ("Network", f"{recipe.network}, {weights:,} weights"),
        ("Head", head),
        ("Priors", ", ".join(f"{label} {prior:.3g}" for label, prior in priors)),
        ("Training", f"{origin.frames:,} frames of {origin.data}, seed {origin.seed}"),
        *([("SNR", "{:g} to {:g} dB".format(*origin.snr_db))] if origin.snr_db else []),
        *([("Data", origin.description)] if origin.description else []),
        *(("Added", f"{label}, from {count:,} frames") for label, count in origin.added.items()),
    ]
