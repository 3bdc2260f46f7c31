"""An ordinary distilgpt2 loop. With `forever`, it takes no commands."""

import sys

import transformers
from commands import serve

MODEL = "distilbert/distilgpt2"


def main():
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL).eval()
    prompt = transformers.AutoTokenizer.from_pretrained(MODEL)("Once upon", return_tensors="pt")

    def generate(tokens):
        output = model.generate(
            **prompt, max_new_tokens=tokens, min_new_tokens=tokens, do_sample=False, pad_token_id=0
        )
        return output[0].tolist()

    if sys.argv[1:] == ["forever"]:
        print(0, flush=True)
        while True:
            generate(20)
    serve({"generate": generate})


main()
