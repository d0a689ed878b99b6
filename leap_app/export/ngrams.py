"""The edge's n-gram model (leap_core/selected/ngrams.py) in a form that ONNX Runtime can run.

ONNX Runtime has the same hash function as scikit-learn, so the features are computed exactly.
A student on the encoder's tokens would need text to learn from, which a folder may not hold, and
one that is distilled from the vocabulary alone fails where words split into many tokens.
"""

import math
from collections.abc import Sequence

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import torch
from torch import Tensor, nn

from leap_core.selected.ngrams import DualNgramModel, NgramModel

_INT8_MAX = 127
# The IDF falls by log(1 + texts) from that of an unused bucket: this lies between one text and two.
_IDF_DROP_OF_SHARED_BUCKET = math.log(2.5)

# torch has no tensors of strings, so this part is written in ONNX's own syntax. A test compares
# its output with the edge's features.
_COUNTER = r"""
<ir_version: 10, opset_import: ["" : 20, "com.microsoft" : 1]>
count_ngrams (string[1] lowercase_text) => (int64[ngrams] buckets, int64[ngrams] counts)
<
    string[1] space = {" "}, int64[1] most_characters = {2001},
    int64[1] at0 = {0}, int64[1] at1 = {1}, int64[1] at2 = {2}, int64[1] at3 = {3},
    int64[1] at4 = {4}, int64[1] last = {-1}, int64[1] end = {1000000},
    int64 buckets_per_kind = {131072}
>
{
    # The first 2,000 characters, with a space before them and enough after them for a 5-gram.
    text = StringConcat(space, lowercase_text)
    character_row = com.microsoft.Tokenizer
        <separators = [""], mark = 0, mincharnum = 1, pad_value = ""> (text)
    all_characters = Squeeze(character_row, at0)
    opening = Slice(all_characters, at0, most_characters)
    characters = Concat <axis = 0> (opening, space, space, space, space)

    # Runs of 2 to 5 characters within a word, which has a space at either end.
    is_space = RegexFullMatch <pattern = "[\\t-\\r\\x1c-\\x1f\\x85\\p{Z}]"> (characters)
    runs1 = Where(is_space, space, characters)
    heads2 = Slice(runs1, at0, last)
    tails2 = Slice(runs1, at1, end)
    runs2 = StringConcat(heads2, tails2)
    heads3 = Slice(runs2, at0, last)
    tails3 = Slice(runs1, at2, end)
    runs3 = StringConcat(heads3, tails3)
    heads4 = Slice(runs3, at0, last)
    tails4 = Slice(runs1, at3, end)
    runs4 = StringConcat(heads4, tails4)
    heads5 = Slice(runs4, at0, last)
    tails5 = Slice(runs1, at4, end)
    runs5 = StringConcat(heads5, tails5)
    runs = Concat <axis = 0> (runs2, runs3, runs4, runs5)
    is_within_word = RegexFullMatch <pattern = " ?[^ ]+ ?"> (runs)
    character_ngrams = Compress(runs, is_within_word)
    character_hashes = com.microsoft.MurmurHash3 <positive = 0> (character_ngrams)
    wide_character_hashes = Cast <to = 7> (character_hashes)  # int64, so that Abs cannot overflow
    positive_character_hashes = Abs(wide_character_hashes)
    character_buckets = Mod(positive_character_hashes, buckets_per_kind)

    # The words that start in those characters. Unlike the edge, this never cuts the last one.
    is_in_word = RegexFullMatch <pattern = "[\\p{L}\\p{N}_]"> (characters)
    in_word = Cast <to = 7> (is_in_word)
    previous_in_word = Slice(in_word, at0, last)
    next_in_word = Slice(in_word, at1, end)
    is_start = Greater(next_in_word, previous_in_word)
    starts = Cast <to = 7> (is_start)
    word_count = ReduceSum(starts)
    word_row = com.microsoft.Tokenizer
        <tokenexp = "[\\p{L}\\p{N}_]+", mark = 0, mincharnum = 1, pad_value = ""> (text)
    all_words = Squeeze(word_row, at0)
    words = Slice(all_words, at0, word_count)

    # Words and pairs of words, whose buckets come after those of the characters.
    first_words = Slice(words, at0, last)
    second_words = Slice(words, at1, end)
    pair_openings = StringConcat(first_words, space)
    pairs = StringConcat(pair_openings, second_words)
    word_ngrams = Concat <axis = 0> (words, pairs)
    word_hashes = com.microsoft.MurmurHash3 <positive = 0> (word_ngrams)
    wide_word_hashes = Cast <to = 7> (word_hashes)
    positive_word_hashes = Abs(wide_word_hashes)
    word_remainders = Mod(positive_word_hashes, buckets_per_kind)
    word_buckets = Add(word_remainders, buckets_per_kind)

    all_buckets = Concat <axis = 0> (character_buckets, word_buckets)
    buckets, first_places, places, counts = Unique(all_buckets)
}
"""


def counter_graph() -> onnx.ModelProto:
    """A graph from one `lowercase_text` to the hash `buckets` of its n-grams and their `counts`."""
    return onnx.parser.parse_model(_COUNTER)


class NgramScores(nn.Module):
    """Scores each label from the output of `counter_graph`, with weights rounded to int8.

    An export goes where the folder must not, so it has no weight for a bucket that only one
    training text fills: such weights would let a name or a card number be pieced together.
    """

    def __init__(self, model: NgramModel | DualNgramModel, label_names: Sequence[str]) -> None:
        """The n-grams of `label_names` are public, and all keep their weights."""
        super().__init__()
        by_bucket = model.weights if isinstance(model, NgramModel) else model.training_features
        is_used = by_bucket.getnnz(axis=1) > 0
        is_private = _filled_by_one_text(model.idf, is_used)
        is_private[_buckets_of(label_names)] = False
        kept = np.flatnonzero(is_used & ~is_private)
        if isinstance(model, NgramModel):
            weights = model.weights[kept].toarray()
        else:
            weights = model.training_features[kept] @ model.dual

        # The table has a row for each kept bucket, and a first row of zeros for all the others.
        table = nn.functional.pad(torch.from_numpy(weights).float(), (0, 0, 1, 0))
        self.table_rows = torch.zeros(len(model.idf), dtype=torch.int32)
        self.table_rows[kept] = torch.arange(1, len(table), dtype=torch.int32)
        self.scales = table.abs().amax(dim=1) / _INT8_MAX
        self.table = (table / self.scales[:, None]).nan_to_num().round().to(torch.int8)
        # A private bucket must look like an unused one.
        self.idf = torch.from_numpy(np.where(is_private, model.idf.max(), model.idf)).float()

    def forward(self, buckets: Tensor, counts: Tensor) -> Tensor:
        """Both arguments have shape (n-grams,), and the result (1, labels)."""
        tfidf = (1 + counts.float().log()) * self.idf.index_select(0, buckets)
        length = (tfidf * tfidf).sum().sqrt().clamp(min=1)  # below 1 only with no n-gram
        rows = self.table_rows.index_select(0, buckets)
        features = tfidf * self.scales.index_select(0, rows) / length
        return (features[:, None] * self.table.index_select(0, rows).float()).sum(0, keepdim=True)


def _filled_by_one_text(idf: np.ndarray, is_used: np.ndarray) -> np.ndarray:
    """Tell these buckets by their IDF, since the folder may not hold the texts."""
    if is_used.all():  # so many texts that each bucket is shared
        return ~is_used
    return is_used & (idf > idf.max() - _IDF_DROP_OF_SHARED_BUCKET)


def _buckets_of(texts: Sequence[str]) -> np.ndarray:
    """The buckets that any of the texts fills."""
    counter = onnxruntime.InferenceSession(counter_graph().SerializeToString())
    outputs = (counter.run(["buckets"], {"lowercase_text": [text.lower()]}) for text in texts)
    return np.concatenate([buckets for (buckets,) in outputs])
