"""Chapter 7: reversing and peeking help to add.    python addition.py addition.txt [EPOCHS]"""

import sys

from book_tasks import read_task
from matplotlib.figure import Figure

from xpnlp import Seq2Seq

training, test = read_task(sys.argv[1])
epochs = int(sys.argv[2]) if len(sys.argv) > 2 else 25
figure = Figure(figsize=(7, 4.5))
axes = figure.subplots()
for name, options in {
    "plain": {},
    "reversed": {"reverse": True},
    "reversed, peeky": {"reverse": True, "peeky": True},
}.items():
    model = Seq2Seq.train(training, preset="book", epochs=epochs, **options)
    print(f"{name}: {model.evaluate(test).exact_match:.2%}")
    matches = [record["valid_exact_match"] for record in model.history]
    axes.plot(range(1, epochs + 1), matches, marker=".", label=name)
axes.set(xlabel="epoch", ylabel="exact match in validation", ylim=(0, 1))
axes.legend()
figure.savefig("addition.png")

# Beyond the book: wider, with a higher rate that falls to zero.
options = {"embedding_size": 32, "hidden_size": 192, "lr": 0.005, "schedule": "cosine"}
model = Seq2Seq.train(training, preset="book-peeky", epochs=epochs, **options)
print(f"tuned: {model.evaluate(test).exact_match:.2%}")
