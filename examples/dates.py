"""Chapter 8: attention learns to rewrite dates.    python dates.py date.txt [EPOCHS]"""

import sys

from book_tasks import read_task

from xpnlp import Seq2Seq

training, test = read_task(sys.argv[1])
questions, answers = zip(*test, strict=True)
epochs = int(sys.argv[2]) if len(sys.argv) > 2 else 10
for score in ("dot", "cosine", "mlp"):
    model = Seq2Seq.train(training, preset="book-attention", attention=score, epochs=epochs)
    matches = sum(map(str.__eq__, model.translate(questions), answers))
    print(f"{score}: {matches / len(test):.2%}")
    model.attention(max(questions, key=len)).plot(f"dates-{score}.png")
