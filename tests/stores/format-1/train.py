import unstale

import model

with unstale.run("train", params={"rows": unstale.value("prepare.rows")}), open("clean.txt") as clean:
    scores = [model.predict(int(row)) for row in clean.read().split()]
    unstale.record("train.score", unstale.Stat(scores), fmt=".1f", unit="points")
    unstale.record("train.big", 2**70)
