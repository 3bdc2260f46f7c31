"""Fine-tune BERT with the Trainer; planted: the collator draws noise one token at a time."""
# expect: input-bound

import random
import sys

import torch
import transformers as hf

CURED = "cured" in sys.argv
torch.set_num_threads(1)
VOCAB = 8000
FREQUENCY = [1 / (rank + 10) for rank in range(VOCAB)]
WEIGHTS = torch.tensor(FREQUENCY)


def collate(rows):
    ids = torch.stack([row["input_ids"] for row in rows])
    if CURED:
        noise = torch.multinomial(WEIGHTS, ids.numel(), replacement=True)
    else:
        draws = [random.choices(range(VOCAB), FREQUENCY) for _ in range(ids.numel())]  # planted
        noise = torch.tensor(draws)
    ids = torch.where(torch.rand(ids.shape) < 0.15, noise.view_as(ids), ids)
    labels = torch.tensor([row["label"] for row in rows])
    return {"input_ids": ids, "attention_mask": torch.ones_like(ids), "labels": labels}


class Announce(hf.TrainerCallback):
    def on_step_end(self, args, state, control, **kwargs):
        if state.global_step == 1:
            print("ready", flush=True)


def main():
    sizes = {"hidden_size": 256, "intermediate_size": 512, "num_attention_heads": 4}
    config = hf.BertConfig(vocab_size=VOCAB, num_hidden_layers=1, **sizes)
    texts = torch.randint(VOCAB, (20_000, 96))
    args = hf.TrainingArguments(
        output_dir="out",
        max_steps=10**9,
        per_device_train_batch_size=8,
        use_cpu=True,
        report_to="none",
        save_strategy="no",
        logging_strategy="no",
        disable_tqdm=True,
        remove_unused_columns=False,
    )
    hf.Trainer(
        model=hf.BertForSequenceClassification(config),
        args=args,
        train_dataset=[{"input_ids": ids, "label": i % 2} for i, ids in enumerate(texts)],
        data_collator=collate,  # planted
        callbacks=[Announce()],
    ).train()


if __name__ == "__main__":
    main()
