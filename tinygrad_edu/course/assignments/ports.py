"""The pool of CPU code for the assignment on the GPU, with its ports. $names are drawn by the seed."""

from typing import NamedTuple


class Model(NamedTuple):
    code: str
    changes: dict[str, str]  # what turns it into the port
    input_shape: str  # of one example


class Function(NamedTuple):
    about: str
    loop: str
    port: str


_BUFFER = {"self.scale = tg.linspace(0.5, $c, $d)": 'self.register_buffer("scale", tg.linspace(0.5, $c, $d))'}

MODELS = [
    Model(
        """
        def __init__(self):
            super().__init__()
            self.scale = tg.linspace(0.5, $c, $d)
            self.cells = [nn.RNNCell($d, $h), nn.RNNCell($h, $h)]
            self.head = nn.Linear($h, $k)

        def forward(self, x):
            low = high = tg.full((len(x), $h), $m)
            for t in range(x.shape[1]):
                low = self.cells[0](x[:, t] * self.scale, low)
                high = self.cells[1](low, high)
            return self.head(high)
        """,
        _BUFFER | {"[nn.R": "nn.ModuleList([nn.R", "$h)]": "$h)])", "$h), $m)": "$h), $m, device=x.device)"},
        "3, $d",
    ),
    Model(
        """
        def __init__(self):
            super().__init__()
            self.scale = tg.linspace(0.5, $c, $d)
            self.experts = [nn.Linear($d, $h) for _ in range($k)]
            self.gate = nn.Linear($d, $k)

        def forward(self, x):
            shares = self.gate(x).softmax(dim=1)
            total = tg.zeros(len(x), $h)
            for i, expert in enumerate(self.experts):
                total = total + shares[:, i : i + 1] * expert(x * self.scale).$act()
            return total
        """,
        _BUFFER
        | {"[nn.L": "nn.ModuleList([nn.L", "($k)]": "($k)])", "len(x), $h)": "len(x), $h, device=x.device)"},
        "$d",
    ),
    Model(
        """
        def __init__(self):
            super().__init__()
            self.scale = tg.linspace(0.5, $c, $d)
            self.layers = [nn.Linear($d, $h), nn.Linear($h, $h)]
            self.head = nn.Linear($h, $k)

        def forward(self, x):
            position = tg.arange(x.shape[1]).float()
            h = x * self.scale + (position * $m).sin().unsqueeze(1)
            for layer in self.layers:
                h = layer(h).$act()
            return self.head(h.mean(dim=1))
        """,
        _BUFFER
        | {"[nn.L": "nn.ModuleList([nn.L", "$h)]": "$h)])", "(x.shape[1])": "(x.shape[1], device=x.device)"},
        "4, $d",
    ),
]

# Each takes `predictions` and `targets`, of one axis.
LOSSES = [
    Function(
        "squares small errors, but grows only in a straight line for large ones",
        """
        error = (predictions[i] - targets[i]).abs()
        if error < $c:
            total = total + error**2 / 2
        else:
            total = total + $c * (error - $c / 2)
        """,
        """
        error = (predictions - targets).abs()
        return tg.where(error < $c, error**2 / 2, $c * (error - $c / 2)).mean()
        """,
    ),
    Function(
        "squares the error of a guess that is too low, but not of one that is too high",
        """
        error = targets[i] - predictions[i]
        if error > 0:
            total = total + $c * error**2
        else:
            total = total - $m * error
        """,
        """
        error = targets - predictions
        return tg.where(error > 0, $c * error**2, -$m * error).mean()
        """,
    ),
    Function(
        "asks each prediction to have its target's sign, with room to spare",
        """
        margin = predictions[i] if targets[i] > 0 else -predictions[i]
        if margin < $c:
            total = total + ($c - margin) ** 2
        """,
        """
        margin = tg.where(targets > 0, predictions, -predictions)
        return (($c - margin).relu() ** 2).mean()
        """,
    ),
    Function(
        "counts rare, large targets extra, and dislikes jumps between neighbours",
        """
        weight = $c if targets[i].abs() > 1 else 1.0
        total = total + weight * (predictions[i] - targets[i]) ** 2
        if i > 0:
            total = total + $m * (predictions[i] - predictions[i - 1]).abs()
        """,
        """
        squares = (predictions - targets) ** 2
        jumps = (predictions[1:] - predictions[:-1]).abs()
        return (tg.where(targets.abs() > 1, $c * squares, squares).sum() + $m * jumps.sum()) / len(targets)
        """,
    ),
]

_IS_CLASS = "tg.arange($k, device=labels.device)"

# Each takes `scores`, with a row for each example and a column for each class, and `labels`.
REPORTS = [
    Function(
        "for each class, the share of its examples that the model gets right",
        """
        right, seen = [0] * $k, [0] * $k
        for i in range(len(labels)):
            label = labels[i].item()
            seen[label] += 1
            if scores[i].argmax().item() == label:
                right[label] += 1
        return [right[c] / seen[c] for c in range($k)]
        """,
        f"""
        seen = (labels.unsqueeze(1) == {_IS_CLASS}).float()
        right = (scores.argmax(dim=1) == labels).float().unsqueeze(1)
        return ((seen * right).sum(dim=0) / seen.sum(dim=0)).tolist()
        """,
    ),
    Function(
        "for each class, how often the model chooses it by mistake",
        """
        mistakes = [0] * $k
        for i in range(len(labels)):
            choice = scores[i].argmax().item()
            if choice != labels[i].item():
                mistakes[choice] += 1
        return mistakes
        """,
        f"""
        choices = scores.argmax(dim=1).unsqueeze(1)
        mistakes = (choices == {_IS_CLASS}) & (choices != labels.unsqueeze(1))
        return mistakes.long().sum(dim=0).tolist()
        """,
    ),
    Function(
        "for each class, the mean probability that the model gives it when it is the right answer",
        """
        total, seen = [0.0] * $k, [0] * $k
        for i in range(len(labels)):
            label = labels[i].item()
            seen[label] += 1
            total[label] += scores[i].softmax(dim=0)[label].item()
        return [total[c] / seen[c] for c in range($k)]
        """,
        f"""
        seen = (labels.unsqueeze(1) == {_IS_CLASS}).float()
        return ((seen * scores.softmax(dim=1)).sum(dim=0) / seen.sum(dim=0)).tolist()
        """,
    ),
]

TRAINING = """
    optimizer = tg.optim.$optimizer
    history = []
    for epoch in range(epochs):
        losses = []
        for start in range(0, len(x), $batch):
            batch = x[start : start + $batch].numpy()
            batch = tg.tensor($in_numpy)
            loss = F.mse_loss(model(batch), y[start : start + $batch])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        history.append($in_python)
    return history
"""

TRAINING_PORT = {
    "history = []": "x, y = x.to(device), y.to(device)\nhistory = []",
    ".numpy()": "",
    "tg.tensor($in_numpy)": "$in_tensors",
    "loss.item()": "loss.detach()",
    "$in_python": "tg.stack(losses).$summary()",
    "return history": "return tg.stack(history).tolist()",
}

OPTIMIZERS = ["SGD(model.parameters(), lr=0.05)", "SGD(model.parameters(), lr=0.02, momentum=0.9)"]
PREPARATIONS = [
    ("np.clip(batch, -$c, $c)", "batch.clamp(-$c, $c)"),
    ("batch - batch.mean(axis=0)", "batch - batch.mean(dim=0)"),
    ("batch / np.abs(batch).max()", "batch / batch.abs().max()"),
]
SUMMARIES = [("sum(losses) / len(losses)", "mean"), ("max(losses)", "max"), ("min(losses)", "min")]
