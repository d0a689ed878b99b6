"""The exported tokeniser: the encoder's own, with all that the edge does to a text before it."""

from tokenizers import Regex, Tokenizer, normalizers

from leap_core.models.embeddings import Embedder

# `markup.visible_text` as one pattern of Oniguruma, the tokeniser's engine. `\G` is the end of the
# last match, so that markup is removed only from a text that passes the test at its start.
_LONG_MARKUP = r"""(?mix)
    (?: \A (?= .* </[a-z][\w:.-]*\s*> )            # a closing tag,
        (?= .* <(?:!--|style|script)                # and either a hidden part
          | [^<]*+ < (?> >[^<]*+< | [^>] ){99} )    # or 100 characters inside tags
      | \G (?!\A) )
    .*? \K                                          # keep the text before the next markup
    (?: <!-- .*? (?:-->|\z)
      | <(style|script)[\s>] .*? (?:</\1\s*>|\z)
      | <!\[CDATA\[ | \]\]>
      | <[/!?]?[a-z\[][^<>]*+>
      | &nbsp; )
"""


def export_tokenizer(embedder: Embedder) -> str:
    """Return the JSON of a tokeniser that gives the ids which the embedder's model is given."""
    tokenizer = Tokenizer.from_str(embedder.tokenizer.backend_tokenizer.to_str())
    steps: list[normalizers.Normalizer] = []
    if embedder.strips_markup:
        steps.append(normalizers.Replace(Regex(_LONG_MARKUP), " "))
    steps.append(normalizers.Strip())
    if embedder.prefix:
        steps.append(normalizers.Prepend(embedder.prefix))
    if tokenizer.normalizer:
        steps.append(tokenizer.normalizer)
    tokenizer.normalizer = normalizers.Sequence(steps)
    tokenizer.no_padding()
    tokenizer.enable_truncation(embedder.longest, direction=embedder.tokenizer.truncation_side)
    if embedder.model.transformers_model is None:  # a static encoder reads no special token
        tokenizer.post_processor = None
    return tokenizer.to_str()
