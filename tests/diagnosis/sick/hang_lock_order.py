"""Serve a model and hot-swap its weights; planted: two locks are taken in opposite orders."""
# expect: hang

import sys
import threading
import time

import torch

CURED = "cured" in sys.argv
torch.set_num_threads(1)


class Registry:
    def __init__(self):
        self.model, self.cache = torch.nn.Linear(128, 16), {}
        self.model_lock, self.cache_lock = threading.Lock(), threading.Lock()

    def predict(self, user):
        with self.cache_lock:
            cache = self.cache
            if user not in cache:
                time.sleep(0.2)  # feature store round trip
                with self.model_lock, torch.no_grad():  # planted
                    cache[user] = self.model(torch.randn(128))
            return cache[user]

    def reload(self, weights):
        with self.model_lock:
            self.model.load_state_dict(weights)
            if CURED:
                self.cache = {}
            else:
                with self.cache_lock:  # planted
                    self.cache.clear()


def serve(registry):
    for user in range(10**12):
        registry.predict(user)


def watch(registry):
    while True:
        time.sleep(0.3)
        registry.reload(torch.nn.Linear(128, 16).state_dict())


if __name__ == "__main__":
    shared = Registry()
    threads = [threading.Thread(target=f, args=(shared,), name=f.__name__) for f in (serve, watch)]
    for thread in threads:
        thread.start()
    time.sleep(1.5)
    print("ready", flush=True)
    for thread in threads:
        thread.join()
