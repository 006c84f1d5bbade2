import unstale

with open("raw.txt") as raw, open("clean.txt", "w") as clean:
    rows = raw.read().split()
    clean.write(" ".join(rows))
unstale.record("prepare.rows", len(rows))
