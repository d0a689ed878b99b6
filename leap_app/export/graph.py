"""Convert an edge to ONNX, with torch's exporter and ONNX Runtime's quantiser.

The model answers one row at a time, since int8 activations are scaled by their largest value, and
in a batch a row's answer would depend on its neighbours. It is three graphs, joined:

    input_ids      ─▶ encoder        ─▶ vector          ─┐
                                                         ├─▶ head ─▶ answer, confidence, ...
    lowercase_text ─▶ n-gram counter ─▶ buckets, counts ─┘
"""

import copy
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import onnx
import onnx.compose
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from torch import Tensor, nn

from leap_app.export import METHOD_VERSION
from leap_app.export.ngrams import NgramScores, counter_graph
from leap_app.export.smoothing import smooth
from leap_core.errors import LeapError
from leap_core.models.embeddings import Embedder
from leap_core.selected.label_edge import LabelEdge
from leap_core.storage import build_once, cache_dir, digest

_OPSET = 20  # the first with StringConcat
_CONVERTERS = ("torch", "transformers", "sentence-transformers", "onnxscript", "onnxruntime")
_OUTPUTS = ["answer", "confidence", "probabilities"]


class _Encoder(nn.Module):
    """From one text's tokens, of shape (tokens,), to its unit vector, of shape (1, width)."""

    def __init__(self, embedder: Embedder) -> None:
        super().__init__()
        self.model = copy.deepcopy(embedder.model).eval()  # the folder's own must stay as it is
        if self.model.transformers_model is not None:
            # torch cannot export its fused attention for every model.
            self.model.transformers_model.set_attn_implementation("eager")
        # Some encoders leave their prefix out of the pooling, and so must know its length.
        example = self.model.preprocess(["text"], prompt=embedder.prefix or None)
        self.prefix_features = {name: example[name] for name in example.keys() & {"prompt_length"}}

    def forward(self, input_ids: Tensor) -> Tensor:
        if self.model.transformers_model is not None:
            features = self.model({"input_ids": input_ids[None], **self.prefix_features})
        else:  # a static encoder, which averages word vectors; its EmbeddingBag does not export
            static, *later_modules = self.model
            word_vectors = static.embedding.weight.index_select(0, input_ids)
            token_count = torch.ones_like(input_ids).sum().clamp(min=1)
            features = {"sentence_embedding": word_vectors.sum(0, keepdim=True) / token_count}
            for module in later_modules:
                features = module(features)
        return nn.functional.normalize(features["sentence_embedding"])


class _Head(nn.Module):
    """All of the edge after the encoder: `LabelEdge.opinions` and `Trace.of`, for one row."""

    def __init__(self, edge: LabelEdge) -> None:
        super().__init__()
        self.scorer = edge.scorer
        self.ngram_scores = NgramScores(edge.scorer.ngrams, edge.names)
        self.weights = edge.weights.float()
        class_weights = [edge.label_weights.get(label, 1.0) for label in edge.task.labels]
        self.log_class_weights = torch.tensor(class_weights).log()

    def forward(self, vector: Tensor, buckets: Tensor, counts: Tensor) -> tuple[Tensor, ...]:
        scores = self.scorer.stack_scores(self.ngram_scores(buckets, counts), vector)
        logits = scores[0] @ self.weights
        answer = logits.argmax()
        probabilities = (logits - self.log_class_weights).softmax(dim=0)
        confidence = probabilities.gather(0, answer[None]) * self.scorer.familiarity(vector)
        is_blank = counts.sum() == 0
        return answer, confidence[0].masked_fill(is_blank, 0), probabilities


def convert(edge: LabelEdge, encoder_identity: Any, quantise: bool) -> bytes:
    """Return the content of the edge's ONNX file.

    The encoder takes most of the time, so its graph is cached under `encoder_identity`, which is
    any JSON value that differs between encoders.
    """
    key = digest([METHOD_VERSION, encoder_identity, quantise, *map(version, _CONVERTERS)])
    cached = cache_dir() / "onnx" / key
    with _quietly():
        build_once(cached, lambda folder: _convert_encoder(edge.embed, folder, quantise))
        encoder = onnx.load(cached / "encoder.onnx")
        head = _convert_head(edge)
    counter = counter_graph()
    for name, part in {"encoder": encoder, "head": head, "counter": counter}.items():
        part.ir_version = counter.ir_version
        onnx.compose.add_prefix(
            part, f"{name}/", rename_inputs=False, rename_outputs=False, inplace=True
        )
    ngram_links = [("buckets", "head_buckets"), ("counts", "head_counts")]
    model = onnx.compose.merge_models(counter, head, ngram_links)
    model = onnx.compose.merge_models(encoder, model, [("vector", "head_vector")])
    return model.SerializeToString()


def _convert_encoder(embedder: Embedder, folder: Path, quantise: bool) -> None:
    """Write `encoder.onnx` into the new `folder`."""
    encoder = _Encoder(embedder)
    if quantise:
        smooth(encoder, embedder.tokenizer, embedder.longest)
    input_ids = torch.tensor(embedder.tokenizer("a few words to trace").input_ids)
    try:
        model = _trace(encoder, {"input_ids": input_ids}, [{0: "tokens"}], ["vector"])
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise LeapError(
            f"torch cannot convert this folder's encoder to ONNX ({cause}). "
            "Tune with another --encoder."
        ) from error
    folder.mkdir()
    path = folder / "encoder.onnx"
    onnx.save(model, path)
    if quantise:
        # A scale for each channel keeps the vectors much closer than one for each matrix does.
        # Signed weights can saturate on x86 processors without VNNI, and unsigned ones cannot.
        quantize_dynamic(path, path, per_channel=True, weight_type=QuantType.QUInt8)


def _convert_head(edge: LabelEdge) -> onnx.ModelProto:
    inputs = {
        "head_vector": edge.embed.encode(edge.names[:1]).clone(),
        "head_buckets": torch.arange(3),
        "head_counts": torch.ones(3, dtype=torch.int64),
    }
    head = _Head(edge)
    head(*inputs.values())  # the scorer fits its out-of-distribution detector on first use
    return _trace(head, inputs, [{}, {0: "ngrams"}, {0: "ngrams"}], _OUTPUTS)


def _trace(
    module: nn.Module,
    inputs: dict[str, Tensor],
    free_axes: list[dict[int, str]],
    outputs: list[str],
) -> onnx.ModelProto:
    """Run torch's exporter. `free_axes` names the axes of each input whose length may vary."""
    program = torch.onnx.export(
        module.eval(),
        tuple(inputs.values()),
        input_names=list(inputs),
        output_names=outputs,
        dynamic_shapes=free_axes,
        opset_version=_OPSET,
        verbose=False,
    )
    assert program
    model = program.model_proto
    # The exporter's notes hold stack traces with this machine's paths, and its shapes of the
    # weights mislead the quantiser.
    del model.graph.value_info[:]
    graph = model.graph
    entries: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output]
    for entry in [*entries, *graph.initializer]:
        del entry.metadata_props[:]
    return model


@contextmanager
def _quietly() -> Iterator[None]:
    """Hide the converters' advice to their callers, on which a user of LEAP cannot act."""
    disabled_level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(disabled_level)
