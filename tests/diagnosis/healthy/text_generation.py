"""Sample batches of continuations from a GPT-2 style model."""

import torch
from transformers import GPT2Config, GPT2LMHeadModel

torch.set_num_threads(1)


def complete(model, tokens):
    prompt = torch.randint(1, model.config.vocab_size, (16, 8))
    return model.generate(
        prompt,
        attention_mask=torch.ones_like(prompt),
        max_new_tokens=tokens,
        do_sample=True,
        top_k=50,
        pad_token_id=0,
    )


def main():
    config = GPT2Config(
        vocab_size=4000,
        n_positions=128,
        n_embd=512,
        n_layer=6,
        n_head=8,
        bos_token_id=0,
        eos_token_id=0,
    )
    model = GPT2LMHeadModel(config).eval()
    complete(model, 2)  # warm up
    print("ready", flush=True)
    while True:
        complete(model, 48)


if __name__ == "__main__":
    main()
