"""Pretrain a tiny Llama on tokenised text with the Hugging Face Trainer."""

import torch
from torch.utils.data import Dataset
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainerCallback, TrainingArguments

torch.set_num_threads(1)
VOCAB = 2000


class Tokens(Dataset):
    def __init__(self):
        self.ids = torch.randint(VOCAB, (20_000, 64))

    def __len__(self):
        return len(self.ids)

    def __getitem__(self, i):
        return {"input_ids": self.ids[i], "labels": self.ids[i]}


class Announce(TrainerCallback):
    def on_step_end(self, args, state, control, **kwargs):
        if state.global_step == 2:
            print("ready", flush=True)


def main():
    config = LlamaConfig(
        vocab_size=VOCAB,
        hidden_size=256,
        intermediate_size=512,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=4,
        max_position_embeddings=64,
        use_cache=False,
    )
    args = TrainingArguments(
        output_dir="out",
        max_steps=10**9,
        per_device_train_batch_size=8,
        use_cpu=True,
        report_to="none",
        save_strategy="no",
        logging_strategy="no",
        disable_tqdm=True,
    )
    model = LlamaForCausalLM(config)
    Trainer(model=model, args=args, train_dataset=Tokens(), callbacks=[Announce()]).train()


if __name__ == "__main__":
    main()
