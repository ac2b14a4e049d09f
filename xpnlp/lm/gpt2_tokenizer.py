"""GPT-2's tokenizer, from and to the files in which transformers keeps it."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from xpnlp.errors import InputError
from xpnlp.lm.hub import ModelFiles
from xpnlp.text.byte_pairs import BytePairs, import_tokenizers

_DEFINITION, _OPTIONS = "tokenizer.json", "tokenizer_config.json"
_END_OF_TEXT = "<|endoftext|>"
_ROLES = "bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"
_TOKEN_FIELDS = "content", "single_word", "lstrip", "rstrip", "normalized", "special"

_CLASSES = ["GPT2Tokenizer", "GPT2TokenizerFast", "PreTrainedTokenizerFast", "TokenizersBackend"]
_SUPPORTED_OPTIONS: dict[str, list[Any]] = {
    "tokenizer_class": [*_CLASSES, None],
    "auto_map": [None],
    "add_prefix_space": [False, None],
    "add_bos_token": [False, None],
    "add_eos_token": [False, None],
    "split_special_tokens": [False, None],
}
_SUPPORTED_PARTS: dict[str, list[Any]] = {
    "model": ["BPE"],
    "normalizer": ["NoneType"],
    "pre_tokenizer": ["ByteLevel"],
    "add_prefix_space": [False],
    "use_regex": [True],
    "the count of tokens that post_processor adds": [0],
}


def read_tokenizer(files: ModelFiles, size: int, end_id: Any, start_id: Any) -> BytePairs:
    """Return the lexicon of a model that has `size` embeddings, and these ids in its config."""
    tokenizers = import_tokenizers()
    options = files.read_json(_OPTIONS)
    files.check_options(_OPTIONS, options, _SUPPORTED_OPTIONS)
    if definition := files.find(_DEFINITION):
        processor = _from_definition(tokenizers, files, definition)
    else:
        processor = _from_merges(tokenizers, files)
        options = files.read_json("special_tokens_map.json") | options
    processor.decoder = tokenizers.decoders.ByteLevel()
    _add_tokens(tokenizers, files, processor, options, has_definition=bool(definition))

    if (count := max(processor.get_vocab().values()) + 1) > size:
        raise InputError(
            f"{files.name}: its tokenizer has {count:,} tokens, but vocab_size is {size:,}; call "
            "resize_token_embeddings in transformers, and save it again"
        )
    if isinstance(end_id, list) and len(end_id) == 1:
        [end_id] = end_id
    # A config often keeps GPT-2's ids beside another tokenizer, in which they are plain tokens.
    added = list(processor.get_added_tokens_decoder())
    if not isinstance(end_id, list) and end_id not in added:
        end_id = processor.token_to_id(_content(options.get("eos_token") or _END_OF_TEXT))
    if end_id not in added or (start_id in added and start_id != end_id):
        raise InputError(
            f"{files.name}: bos_token_id is {start_id} and eos_token_id is {end_id}, but xpnlp "
            "needs one special token that both starts and ends a text; set both to its id"
        )
    return BytePairs(processor, end_id, size)


def _from_definition(tokenizers: Any, files: ModelFiles, path: Path) -> Any:
    try:
        processor = tokenizers.Tokenizer.from_file(str(path))
    except Exception as error:  # The library raises no narrower type.
        raise files.damaged(_DEFINITION, str(error)) from None
    parts = {
        "model": type(processor.model).__name__,
        "normalizer": type(processor.normalizer).__name__,
        "pre_tokenizer": type(processor.pre_tokenizer).__name__,
        "add_prefix_space": getattr(processor.pre_tokenizer, "add_prefix_space", False),
        "use_regex": getattr(processor.pre_tokenizer, "use_regex", True),
        "the count of tokens that post_processor adds": processor.num_special_tokens_to_add(False),
    }
    files.check_options(_DEFINITION, parts, _SUPPORTED_PARTS)
    # These are left over from training, and transformers turns them off too.
    processor.no_truncation()
    processor.no_padding()
    processor.model.dropout = None
    return processor


def _from_merges(tokenizers: Any, files: ModelFiles) -> Any:
    vocab, merges = files.find("vocab.json"), files.find("merges.txt")
    if not (vocab and merges):
        raise InputError(
            f"{files.name} has neither {_DEFINITION}, nor vocab.json with merges.txt; save the "
            "model's tokenizer beside it, with its save_pretrained"
        )
    try:
        processor = tokenizers.Tokenizer(tokenizers.models.BPE.from_file(str(vocab), str(merges)))
    except Exception as error:
        raise files.damaged("vocab.json or merges.txt", str(error)) from None
    processor.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    return processor


def _add_tokens(
    tokenizers: Any, files: ModelFiles, processor: Any, options: Any, has_definition: bool
) -> None:
    """Add the tokens that are found whole in a text: the listed ones, and then the special."""

    def add(token: Any, special: bool) -> None:
        known = {added.content for added in processor.get_added_tokens_decoder().values()}
        if _content(token) not in known:
            fields = token if isinstance(token, dict) else {"content": token}
            fields = {name: fields[name] for name in _TOKEN_FIELDS if name in fields}
            processor.add_tokens([tokenizers.AddedToken(**{"special": special} | fields)])

    listed = {int(id_): token for id_, token in options.get("added_tokens_decoder", {}).items()}
    if not (listed or has_definition):
        listed = {id_: token for token, id_ in files.read_json("added_tokens.json").items()}
    for id_, token in sorted(listed.items()):
        add(token, special=False)
        if processor.token_to_id(_content(token)) != id_:
            raise files.damaged("tokenizer", f"{_content(token)} cannot have the id {id_}")
    for token in _special_tokens(options):
        if processor.token_to_id(_content(token)) is not None:  # Else the model has no row for it.
            add(token, special=True)


def _special_tokens(options: dict[str, Any]) -> Iterator[Any]:
    yield from filter(None, map(({"eos_token": _END_OF_TEXT} | options).get, _ROLES))
    for name in "additional_special_tokens", "extra_special_tokens":
        tokens = options.get(name) or []
        yield from tokens.values() if isinstance(tokens, dict) else tokens


def _content(token: Any) -> str:
    """The files give a token as its text, or as an object with that and its options."""
    return token["content"] if isinstance(token, dict) else token


def write_tokenizer(folder: Path, lexicon: BytePairs, context: int) -> None:
    """Write the files from which `AutoTokenizer` makes the same tokenizer."""
    end = lexicon.processor.id_to_token(lexicon.end)
    options = {"tokenizer_class": "GPT2Tokenizer", "model_max_length": context}
    options |= dict.fromkeys(["bos_token", "eos_token", "unk_token"], end)
    (folder / _OPTIONS).write_text(json.dumps(options, indent=2), "utf-8")
    (folder / _DEFINITION).write_text(lexicon.processor.to_str(), "utf-8")
    lexicon.processor.model.save(str(folder))  # vocab.json and merges.txt, for older tools.
