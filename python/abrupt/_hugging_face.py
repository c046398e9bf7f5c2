"""Models from and for Hugging Face."""

import filecmp
import json
import os
import pickle
import tempfile
import zipfile
from pathlib import Path

import torch

from abrupt import _core
from abrupt._calls import Progress, long_call
from abrupt._errors import Diverged, InputError
from abrupt._model import Model
from abrupt._run import Run
from abrupt._text import folder_tokenizer, tokenize
from abrupt._values import Config, Overrides, PathLike, changes, find_config, to_json

PICKLE, PICKLE_INDEX = "pytorch_model.bin", "pytorch_model.bin.index.json"
SAFETENSORS, SAFETENSORS_INDEX = "model.safetensors", "model.safetensors.index.json"


def _checkpoints_in(folder: Path) -> list[Path]:
    """The folders with weights. The core decides which of them make a series."""
    names = (PICKLE, PICKLE_INDEX, SAFETENSORS, SAFETENSORS_INDEX)
    return sorted(path for path in folder.glob("[!.]*") if any((path / name).exists() for name in names))


def _is_pickled(folder: Path) -> bool:
    names = {path.name for path in folder.glob("*")}
    return bool(names & {PICKLE, PICKLE_INDEX}) and not names & {SAFETENSORS, SAFETENSORS_INDEX}


def _convert(file: Path, out: Path) -> None:
    try:
        stored = torch.load(file, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(file))
    except pickle.UnpicklingError:
        raise InputError(f"{file} is damaged, or holds more than tensors; loading that could run its code") from None
    except Exception as error:  # a damaged pickle raises nearly anything
        raise InputError(f"cannot read {file}: {error!r}") from None
    if not isinstance(stored, dict):
        raise InputError(f"{file} holds a {type(stored).__name__}, not tensors by name")
    _core.write_safetensors(out, {name: value for name, value in stored.items() if isinstance(value, torch.Tensor)})


def _convert_shards(folder: Path, out: Path) -> None:
    try:
        shard_of = json.loads((folder / PICKLE_INDEX).read_bytes())["weight_map"]
        converted = {shard: f"{Path(shard).stem}.safetensors" for shard in shard_of.values()}
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{folder / PICKLE_INDEX} is not an index of shards: {error!r}") from None
    for shard, name in converted.items():
        _convert(folder / shard, out / name)
    index = {"weight_map": {tensor: converted[shard] for tensor, shard in shard_of.items()}}
    (out / SAFETENSORS_INDEX).write_text(json.dumps(index))


def _mirror(folder: Path, checkpoints: list[Path], out: Path, progress: Progress) -> None:
    """Makes `out` the same folder by links, but with safetensors for its pickles and those of its checkpoints."""
    if progress.interrupted:
        raise KeyboardInterrupt
    out.mkdir()
    if _is_pickled(folder):
        _convert(folder / PICKLE, out / SAFETENSORS) if (folder / PICKLE).exists() else _convert_shards(folder, out)
    mirrors: dict[Path, Path] = {}  # so that a link to a sibling, such as `latest`, stays one
    for checkpoint in checkpoints:
        if (mirror := mirrors.setdefault(checkpoint.resolve(), out / checkpoint.name)) == out / checkpoint.name:
            _mirror(checkpoint, [], mirror, progress)
        else:
            (out / checkpoint.name).symlink_to(mirror)
    for path in folder.iterdir():
        if not (out / path.name).exists():
            (out / path.name).symlink_to(path.absolute())


def _name_source(run: Path, mirror: Path, source: Path) -> None:
    """The record is to say where the model came from, and the mirror is about to go."""
    record = run / "run.json"
    old, new = [json.dumps(str(path.resolve()), ensure_ascii=False)[1:-1] for path in (mirror, source)]
    staged = mirror / "run.json.partial"
    staged.write_text(record.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
    os.replace(staged, record)


def _write_shard(text: PathLike, shard: Path, tokenizer: Path) -> None:
    """Never over another file, though an earlier try may have left the same one."""
    with tempfile.TemporaryDirectory(dir=shard.parent) as scratch:
        tokenize(text, made := Path(scratch, shard.name), tokenizer)
        if shard.exists() and not filecmp.cmp(made, shard, shallow=False):
            raise InputError(f"the text would be stored as {shard}, which is there already; choose another folder")
        made.replace(shard)


def import_hugging_face(
    source: PathLike,
    out: PathLike,
    *,
    text: PathLike | None = None,
    config: Config | None = None,
    overrides: Overrides | None = None,
    new_head: bool = False,
    progress: bool = True,
) -> Run:
    """Makes a run of a Hugging Face folder, or of a folder of its checkpoints. Weights may be `pytorch_model.bin`.

    `text` is a file to measure and train on. The model's tokenizer makes it the shard `OUT.bin`, beside the run.
    With `new_head`, a model that lacks the head for its task gets a random one, to be trained.
    """
    source, out = Path(source), Path(os.path.abspath(out))
    folders = [source, *_checkpoints_in(source)]
    settings = changes(overrides)
    out.parent.mkdir(parents=True, exist_ok=True)
    if text is not None:
        with_tokenizer = [folder for folder in folders if any(folder.glob("tokenizer*")) or any(folder.glob("vocab.*"))]
        _write_shard(text, Path(f"{out}.bin"), (with_tokenizer or folders)[-1])
        settings += changes({"task.path": f"{out}.bin"})

    # Beside the run, as /tmp is often small, or held in memory.
    with tempfile.TemporaryDirectory(dir=out.parent) as scratch, long_call("import", progress) as bar:
        file = None if config is None else find_config(config)
        if isinstance(file, dict):
            Path(scratch, "config").write_text(to_json(file))
            file = f"{scratch}/config"
        mirror = Path(scratch, "model") if any(map(_is_pickled, folders)) else source
        if mirror != source:
            _mirror(source, folders[1:], mirror, bar)
        bar.visible &= len(folders) > 1
        try:
            _core.import_hugging_face(mirror, out, file, settings, new_head, bar)
        except InputError as error:
            raise InputError(str(error).replace(str(mirror), str(source)).replace(f"{scratch}/", "")) from None
        if mirror != source:
            _name_source(out, mirror, source)
    if Run(out).status == "diverged":
        raise Diverged(f"the weights or the loss of the model in {source} are not finite")
    return Run(out)


def export_hugging_face(run: PathLike, out: PathLike, *, step: int | None = None, bare: bool = False) -> Path:
    """Writes a checkpoint, by default the last one, as a Hugging Face folder.

    A model that was trained under interventions is refused, unless `bare` asks for its weights alone.
    """
    with long_call():
        _core.Run(run).export(Run(run)._step_or_last(step), out, bare)
    return Path(out).absolute()


def _download(name: str, revision: str | None) -> Path:
    """The files of a model on the Hugging Face Hub. Pickled weights are fetched only if there are no others."""
    try:
        from huggingface_hub import snapshot_download
    except ModuleNotFoundError:
        raise InputError(f"there is no folder {name}; to fetch a model by name: pip install huggingface_hub") from None
    wanted = ["*.json", "*.txt", "tokenizer.model", "model*.safetensors"]
    try:
        folder = Path(snapshot_download(name, revision=revision, allow_patterns=wanted, ignore_patterns="*/*"))
        if not any(folder.glob("model*.safetensors")):
            snapshot_download(name, revision=revision, allow_patterns="pytorch_model*.bin")
    except Exception as error:  # the client raises its own errors, and those of its transport
        raise InputError(f"there is no folder {name}, and no model of that name could be fetched: {error}") from None
    return folder


def load(source: PathLike, *, revision: str | None = None, device: str | torch.device = "cpu") -> Model:
    """A model with no run: from a Hugging Face folder, by its name on the Hub, or the last one of a run's folder.

    `revision` is a branch on the Hub, such as Pythia's "step1000".
    """
    folder = Path(source).absolute()
    if folder.is_dir() and revision is not None:
        raise InputError(f"{os.fspath(source)} is a folder, which has no revisions")
    if (folder / "run.json").exists():
        return Run(folder).model_at(device=device)
    if not folder.is_dir():
        folder = _download(os.fspath(source), revision)
    with tempfile.TemporaryDirectory() as scratch, long_call() as progress:
        mirror = Path(scratch, "model") if _is_pickled(folder) else folder
        if mirror != folder:
            _mirror(folder, [], mirror, progress)
        model, config = _core.load_hugging_face(mirror, str(device))
    return Model(model, config, lambda: folder_tokenizer(folder))
