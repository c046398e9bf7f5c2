"""Turns a UTF-8 text into a token shard in llm.c's format, with a Hugging Face tokenizer.

Example: python examples/tokenize_text.py distilbert/distilgpt2 book.txt book.bin
"""

import argparse
from pathlib import Path

import abrupt
from tokenizers import Tokenizer


def load_tokenizer(name: str) -> Tokenizer:
    file = Path(name) / "tokenizer.json"
    tokenizer = Tokenizer.from_file(str(file)) if file.parent.is_dir() else Tokenizer.from_pretrained(name)
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokenizer", help="a folder with tokenizer.json, or a name on the Hugging Face hub")
    parser.add_argument("text", type=Path)
    parser.add_argument("shard", type=Path, help="must end in .bin")
    parser.add_argument("--force", action="store_true", help="replace a shard with other contents")
    arguments = parser.parse_args()
    try:
        tokenizer = load_tokenizer(arguments.tokenizer)
    except Exception as error:  # the library raises no narrower one
        parser.error(f"cannot load the tokenizer of {arguments.tokenizer}: {error}")
    try:
        count = abrupt.tokenize(arguments.text, arguments.shard, tokenizer, force=arguments.force)
    except abrupt.InputError as error:
        parser.error(str(error).replace("force=True", "--force"))
    print(f"{arguments.shard}: {count} tokens; task.vocabulary is {tokenizer.get_vocab_size()}")


if __name__ == "__main__":
    main()
