"""Read a release: the words of a word code or, with its key, the recordings behind a layer."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

import qpkg
from qpkg.data.features import to_sound
from qpkg.data_uris import png, wav
from qpkg.files import replacing
from qpkg.privacy.counts import corrected_counts
from qpkg.release.folder import MANIFEST, read_manifest
from qpkg.results import as_csv
from qpkg.threads import in_threads

Rows = dict[str, list[tuple[str, int]]]  # for each part, each row's file and clip


def decode(features: Path, out: Path, *, key: Path | None = None) -> list[Path]:
    """Write what a release says into the new folder ``out``, and return what was written."""
    if not (features / MANIFEST).is_file():
        raise FileNotFoundError(f"{features} has no {MANIFEST}, so it is not a release")
    manifest = read_manifest(features)
    if out.resolve().is_relative_to(features.resolve()):
        raise ValueError(f"{out} would be released with {features}: put it elsewhere")
    if out.is_file() or any(out.glob("[!.]*")):
        raise ValueError(f"{out} is in use: choose a new --out")
    if not manifest["complete"]:
        raise ValueError(f"{features} is unfinished: repeat the encode command")
    if manifest["protector"] == "certified":
        return _words(features, manifest, out, _opened(key, manifest)[1] if key else None)
    if key is None:
        raise ValueError(f"{features} is not a word code: to undo a layer, give its --key")
    return _recordings(features, manifest, out, *_opened(key, manifest))


def _opened(path: Path, manifest: dict[str, Any]) -> tuple[Any, Rows]:
    from qpkg.release.keys import Key  # it loads torch, which a recipient of words does not need

    key = Key.load(path)
    rows = {p["part"]: p["rows"] for p in key.parts if p["release"] == manifest["release"]}
    if key.header["key_id"] != manifest["key_id"] or not manifest["parts"].keys() <= rows.keys():
        raise ValueError(f"{path} is not the key of this release")
    return key, rows


def _parts(features: Path, manifest: dict[str, Any]) -> Iterator[tuple[str, np.ndarray]]:
    for name, count in manifest["parts"].items():
        try:
            with np.load(features / PurePosixPath(name).name) as part:
                values = part["features"]
        except Exception as error:  # a damaged archive fails in many ways
            raise ValueError(f"cannot read {features / name}: {error}") from error
        if len(values) != count:
            raise ValueError(f"{features / name} has {len(values)} rows, not {count}")
        yield name, values


def _words(features: Path, manifest: dict[str, Any], out: Path, rows: Rows | None) -> list[Path]:
    tables, bits = [pd.DataFrame({"code": pd.Series(dtype=int)})], 1
    for name, values in _parts(features, manifest):
        bits = values[0].size
        codes = (values.reshape(len(values), bits) < 0) @ 2 ** np.arange(bits)
        table = pd.DataFrame({"part": name, "row": range(len(codes)), "code": codes})
        tables.append(
            table.join(pd.DataFrame(rows[name], columns=["file", "clip"])) if rows else table
        )
    table, code = pd.concat(tables[1:] or tables, ignore_index=True), manifest.get("code")
    # A key of the first release never knew its words: they are its --train folders, sorted.
    words = code["words"] if code else [f"word {n}" for n in range(2**bits)]
    written = {"words.csv": table.assign(word=table["code"].map(dict(enumerate(words))).fillna(""))}
    if code:
        reports = np.bincount(table["code"], minlength=code["codes"])
        counts = corrected_counts(reports, code["p"], np.array(code["confusions"]))
        columns = dict(zip(["count", "low", "high"], counts.T.round(1), strict=True))
        written["counts.csv"] = pd.DataFrame(
            {"word": words, "reported": reports[: len(words)], **columns}
        )
    for name, table in written.items():
        with replacing(out / name) as partial:
            partial.write_text(as_csv(table), "utf-8", "replace")
    return [out / name for name in written]


def _recordings(
    features: Path, manifest: dict[str, Any], out: Path, key: Any, rows: Rows
) -> list[Path]:
    made, name = key.protector(), manifest["protector"]
    if not hasattr(made, "layer") or name in ("one-qubit", "adversarial"):
        raise ValueError(f"no key undoes {name}: decode reads certified, and whole quantum layers")
    noise = qpkg.Noise.depolarizing(made.p) if getattr(made, "p", 0) else None
    stems = Counter(
        _stem(file).lower() for part in rows.values() for file, clip in part if not clip
    )

    def rebuild(recording: tuple[str, dict[int, np.ndarray]]) -> Path:
        file, found = recording
        # Two recordings that differ only in their suffix each keep it.
        target = out / (file if stems[_stem(file).lower()] > 1 else _stem(file))
        if not target.resolve().is_relative_to(out.resolve()):
            raise ValueError(f"{key.path} names {file}, which lies outside {out}")
        clips = []
        for clip in sorted(found):
            clips.append(qpkg.invert(found[clip], made.layer, noise=noise)[:, 0])
            progress.update()
        return _write(target, np.concatenate(clips), manifest["stream"])

    written = []
    with tqdm(total=sum(manifest["parts"].values()), unit="clip", delay=1) as progress:
        for part, values in _parts(features, manifest):
            files: dict[str, dict[int, np.ndarray]] = defaultdict(dict)
            for (file, clip), z in zip(rows[part], values, strict=True):
                files[file][clip] = z  # all of a file's clips are in one part
            written += in_threads(rebuild, list(files.items()))
    return written


def _stem(file: str) -> str:
    return str(PurePosixPath(file).with_suffix(""))


def _write(target: Path, clips: np.ndarray, stream: str) -> Path:
    if stream == "audio":
        # Each second's last column is the next one's first.
        mel = np.hstack([*clips[:, :, :-1], clips[-1, :, -1:]])
        files = {(target := target.with_name(f"{target.name}.wav")): wav(0.9 * to_sound(mel))}
    else:
        files = {target / f"{number:05}.png": png(frame) for number, frame in enumerate(clips)}
    for path, content in files.items():
        with replacing(path) as partial:
            partial.write_bytes(content)
    return target
