"""Programs that run to their end and learn badly, or are scored wrongly, and healthy ones like them."""

import pytest

from tests.findings.engines import F, nn, tg
from tests.findings.harness import check_faulty, leaf, marks, mlp, programs_in, recorded, train
from tinygrad_edu.debug.probes import probes, retraining
from tinygrad_edu.runs.findings.analyses.update_trials import trainings
from tinygrad_edu.runs.findings.facts import Facts


def _blobs(count=128, classes=4):
    labels = tg.randint(classes, (count,))
    return 1.5 * tg.randn(classes, 10)[labels] + tg.randn(count, 10), labels


def _fit(optimizer, loss_of, steps=40, schedule=None):
    losses = []
    for rows in tg.randint(128, (steps, 32)):
        loss = loss_of(rows)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        if schedule:
            schedule()
    return losses


def _classify(model, optimizer, x, y, *args):
    return _fit(optimizer, lambda rows: F.cross_entropy(model(x[rows]), y[rows]), *args)


def _trained(*middle, steps=40):
    (x, y), model = _blobs(), nn.Sequential(nn.Linear(10, 16), *middle, nn.ReLU(), nn.Linear(16, 4))
    _classify(model, tg.optim.Adam(model.parameters(), lr=0.02), x, y, steps)
    return model, x, y


# Settings that are tried on copies.


def a_rate_that_leaves_a_deep_net_at_chance():
    model = mlp(10, 32, 32, 32, 4, activation=nn.Sigmoid)
    optimizer = tg.optim.Adam(model.parameters(), lr=0.5)  # <- learning-rate-too-high
    _classify(model, optimizer, *_blobs())


def a_rate_that_is_too_high_for_a_model_with_batch_norm():
    model = nn.Sequential(nn.Linear(10, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Linear(16, 1))
    x, optimizer = tg.randn(128, 10), tg.optim.SGD(model.parameters(), lr=1)  # <- learning-rate-too-high
    _fit(optimizer, lambda rows: F.mse_loss(model(x[rows]), x[rows, :1]), 10)


def a_rate_that_is_too_high_for_all_its_clipping():
    model, (x, y) = mlp(10, 64, 64, 64, 4, activation=nn.Tanh), _blobs()
    optimizer = tg.optim.Adam(model.parameters(), lr=3)  # <- learning-rate-too-high
    for rows in tg.randint(128, (30, 32)):
        optimizer.zero_grad()
        F.cross_entropy(model(x[rows]), y[rows]).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()


def pixels_that_are_divided_by_255_twice():
    (x, y), model = _blobs(), mlp(10, 16, 4)
    x, optimizer = x / 1000, tg.optim.SGD(model.parameters(), lr=0.1)
    _fit(optimizer, lambda rows: F.cross_entropy(model(x[rows]), y[rows]))  # <- unscaled-data


def a_mean_over_the_samples():
    (x, y), first, last = _blobs(), nn.Linear(10, 8), nn.Linear(8, 4)

    def model(batch):
        return last(first(batch).mean(0, keepdim=True).expand(32, 8))  # <- same-output

    _classify(model, tg.optim.Adam([*first.parameters(), *last.parameters()], lr=0.01), x, y)


def a_rate_that_only_creeps():
    model = mlp(10, 16, 4)
    optimizer = tg.optim.Adam(model.parameters(), lr=1e-5)  # <- learning-rate-too-low
    _classify(model, optimizer, *_blobs())


def a_rate_that_is_lowered_by_hand_beside_a_mild_schedule():
    model = mlp(10, 16, 4)
    optimizer = tg.optim.Adam(model.parameters(), lr=0.01)  # <- learning-rate-too-low
    schedule = tg.optim.lr_scheduler.ExponentialLR(optimizer, 0.99)

    def decay():
        optimizer.param_groups[0]["lr"] *= 0.3
        schedule.step()

    _classify(model, optimizer, *_blobs(), 30, decay)


def a_schedule_for_epochs_that_steps_for_each_batch():
    model = mlp(10, 16, 4)
    optimizer = tg.optim.Adam(model.parameters(), lr=0.01)
    schedule = tg.optim.lr_scheduler.ExponentialLR(optimizer, 0.3)
    _classify(model, optimizer, *_blobs(), 30, lambda: schedule.step())  # <- learning-rate-too-low


def a_warm_up_to_a_peak_that_is_too_high():
    model = mlp(10, 32, 32, 4)
    optimizer = tg.optim.Adam(model.parameters(), lr=5)  # <- learning-rate-too-high
    schedule = tg.optim.lr_scheduler.LambdaLR(optimizer, lambda step: ((step + 1) / 80) ** 3)
    _classify(model, optimizer, *_blobs(), 80, schedule.step)


def a_rising_rate_that_undoes_all_the_gain_of_a_loss_with_a_high_floor():
    w, targets = leaf(1.5), tg.tensor([0.1, -0.1])
    optimizer = tg.optim.SGD([w], lr=50)  # <- learning-rate-too-high
    schedule = tg.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 0.005 if step < 40 else 1)
    _fit(optimizer, lambda rows: (3.2 - (-((w - targets[rows[0] % 2]) ** 2)).exp()).sum(), 80, schedule.step)


def weight_decay_that_empties_the_model():
    model = mlp(10, 16, 16, 4)
    optimizer = tg.optim.Adam(model.parameters(), lr=0.01, weight_decay=1)  # <- weight-decay-too-high
    _classify(model, optimizer, *_blobs())


def inputs_that_saturate_the_first_layer():
    (x, y), model = _blobs(), mlp(10, 16, 4, activation=nn.Tanh)
    x, optimizer = 50 * x + 2000, tg.optim.Adam(model.parameters(), lr=0.01)
    _fit(optimizer, lambda rows: F.cross_entropy(model(x[rows]), y[rows]))  # <- unscaled-data


def prices_as_targets():
    x, model = tg.randn(128, 10), mlp(10, 16, 1)
    y, optimizer = 300_000 + 50_000 * x[:, :1], tg.optim.Adam(model.parameters(), lr=0.01)
    _fit(optimizer, lambda rows: F.mse_loss(model(x[rows]), y[rows]))  # <- unscaled-data


def an_output_relu_that_dies():
    x, model = tg.rand(128, 10), nn.Linear(10, 1)
    y, optimizer = 0.3 * x[:, :1] - 1, tg.optim.Adam(model.parameters(), lr=0.05)
    model.bias.data.fill_(1)
    _fit(optimizer, lambda rows: ((model(x[rows]).relu() - y[rows]) ** 2).mean(), 60)  # <- dead-gradient


def layers_with_nothing_between_them():
    x, model = tg.randn(128, 2), nn.Sequential(nn.Linear(2, 16), nn.Linear(16, 2))  # <- no-activation
    _classify(model, tg.optim.Adam(model.parameters(), lr=0.01), x, (x[:, 0] * x[:, 1] > 0).long())


def a_penalty_with_the_wrong_sign():
    (x, y), model = _blobs(), mlp(10, 16, 4)

    def loss(rows):
        scores = model(x[rows])
        penalty = scores.pow(2).mean()
        return F.cross_entropy(scores, y[rows]) - penalty  # <- unbounded-term

    _fit(tg.optim.Adam(model.parameters(), lr=0.02), loss)


def a_cross_entropy_without_its_minus():
    (x, y), model = _blobs(), mlp(10, 16, 4)

    def loss(rows):
        return model(x[rows]).log_softmax(1)[tg.arange(32), y[rows]].mean()  # <- unbounded-term

    _fit(tg.optim.Adam(model.parameters(), lr=0.02), loss)


def a_warm_up_that_never_steps():
    model = mlp(10, 16, 4)
    optimizer = tg.optim.Adam(model.parameters(), lr=0.01)
    tg.optim.lr_scheduler.LambdaLR(optimizer, lambda step: step / 100)  # <- learning-rate-too-low
    _classify(model, optimizer, *_blobs(), 3)


def healthy_likelihood_that_goes_below_zero():
    x, model, log_std = tg.randn(128, 10), nn.Linear(10, 1), nn.Parameter(tg.zeros(1))
    y = x[:, :1] + 0.001 * tg.randn(128, 1)

    def loss(rows):
        return ((model(x[rows]) - y[rows]) / log_std.exp()).pow(2).mean() / 2 + log_std.sum()

    _fit(tg.optim.Adam([*model.parameters(), log_std], lr=0.03), loss, 200)


def healthy_pixels_that_are_learned_unscaled():
    (x, y), model = _blobs(), mlp(10, 16, 4)
    _classify(model, tg.optim.Adam(model.parameters(), lr=0.01), 20 * x, y)


def healthy_labels_that_cannot_be_learned():
    model = mlp(10, 16, 4)
    train(model.parameters(), lambda: F.cross_entropy(model(tg.randn(32, 10)), tg.randint(4, (32,))), 40)


def healthy_low_rank_product():
    x, model = tg.randn(128, 10), nn.Sequential(nn.Linear(10, 2), nn.Linear(2, 10))
    _fit(tg.optim.Adam(model.parameters(), lr=0.03), lambda rows: F.mse_loss(model(x[rows]), x[rows]), 60)


# The data.


def data_sorted_by_class():
    model, y = mlp(10, 16, 4), tg.arange(128) // 32
    x, optimizer = tg.randn(4, 10)[y] + tg.randn(128, 10), tg.optim.SGD(model.parameters(), lr=0.1)
    for start in range(0, 128, 16):
        scores = model(x[start : start + 16])  # <- sorted-batches
        optimizer.zero_grad()
        F.cross_entropy(scores, y[start : start + 16]).backward()
        optimizer.step()


def only_the_inputs_are_shuffled():
    x, model = tg.randn(128, 10), mlp(10, 16, 1)
    y, optimizer = x.sum(1, keepdim=True), tg.optim.Adam(model.parameters(), lr=0.01)
    x = x[tg.randperm(128)]  # <- labels-out-of-order
    _fit(optimizer, lambda rows: F.mse_loss(model(x[rows]), y[rows]), 20)


def only_the_targets_are_shuffled_before_a_loader():
    x, model = tg.randn(128, 10), mlp(10, 16, 1)
    y = x.sum(1, keepdim=True)[tg.randperm(128)]  # <- labels-out-of-order
    batches = iter(tg.utils.data.DataLoader(tg.utils.data.TensorDataset(x, y), 16, shuffle=True))
    train(model.parameters(), lambda: F.mse_loss(model((batch := next(batches))[0]), batch[1]))


def a_class_that_is_one_in_ten():
    x, model = tg.randn(128, 10), nn.Linear(10, 2)
    y, optimizer = (tg.arange(128) % 10 == 0).long(), tg.optim.Adam(model.parameters(), lr=0.05)
    _fit(optimizer, lambda rows: F.cross_entropy(model(x[rows] / 50), y[rows]))  # <- rare-class-ignored


def healthy_rare_class_that_is_learned():
    y, model = (tg.arange(128) % 10 == 0).long(), nn.Linear(10, 2)
    _classify(model, tg.optim.Adam(model.parameters(), lr=0.05), tg.randn(128, 10) + 2 * y[:, None], y)


def a_split_that_overlaps():
    (x, y), model, order = _blobs(200), mlp(10, 16, 4), tg.randperm(200)
    held_out = x[order[100:]]  # <- held-out-trained-on
    _classify(model, tg.optim.Adam(model.parameters(), lr=0.01), x[order[:128]], y[order[:128]], 4)
    with tg.no_grad():
        F.cross_entropy(model(held_out), y[order[100:]])


def healthy_scores_on_all_the_data_and_on_a_part_of_the_training_set():
    (x, y), model = _blobs(200), mlp(10, 16, 4)
    _classify(model, tg.optim.Adam(model.parameters(), lr=0.01), x[:128], y[:128], 4)
    with tg.no_grad():
        F.cross_entropy(model(x[:]), y)
        F.cross_entropy(model(x[:50]), y[:50])
        F.cross_entropy(model(x[128:]), y[128:])
        F.cross_entropy(model(x[rows := tg.randint(200, (64,))]), y[rows])


def healthy_cross_validation():
    x, y = _blobs(90)
    for fold in range(3):
        model, is_held_out = mlp(10, 4), tg.arange(90) // 30 == fold
        train(model.parameters(), lambda: F.cross_entropy(model(x[~is_held_out]), y[~is_held_out]))  # noqa: B023
        F.cross_entropy(model(x[is_held_out]), y[is_held_out]).item()


def healthy_labels_computed_after_the_shuffle():
    x, model = tg.randn(128, 10)[tg.randperm(128)], mlp(10, 16, 4)
    _classify(model, tg.optim.SGD(model.parameters(), lr=0.01), x, x[:, :4].argmax(1), 4)


def healthy_inputs_scaled_between_the_shuffle_and_the_batch():
    (x, y), model, order = _blobs(), mlp(10, 16, 4), tg.randperm(128)
    _classify(model, tg.optim.SGD(model.parameters(), lr=0.01), x[order] / 2, y[order], 4)


# Scoring and predicting.


def the_largest_of_one_score():
    x, model = tg.randn(16, 3), nn.Linear(3, 1)
    _, guesses = model(x).max(1)  # <- miscounted-accuracy
    (guesses == (x[:, 0] > 0).long()).sum()


def probabilities_compared_with_labels():
    x, model = tg.randn(16, 3), nn.Linear(3, 1)
    labels = (x[:, :1] > 0).float()
    (model(x).sigmoid() == labels).sum()  # <- miscounted-accuracy


def predictions_with_no_eval():
    model, x, _ = _trained(nn.Dropout(0.5), steps=3)
    for one in x[:3]:
        model(one[None]).argmax().item()  # <- evaluated-in-training-mode


def running_statistics_that_hardly_move():
    model = nn.Sequential(nn.BatchNorm1d(10, momentum=0.001), mlp(10, 16, 4))  # <- stale-statistics
    x, y = _blobs()
    _classify(model, tg.optim.Adam(model.parameters(), lr=0.02), 5 * x + 20, y)
    with tg.no_grad():
        F.cross_entropy(model.eval()(5 * x + 20), y)


def validation_with_another_mean():
    model, x, y = _trained()
    (model(x + 6).argmax(1) == y).sum()  # <- differently-scaled


def validation_that_numbers_the_classes_otherwise():
    model, x, y = _trained()
    (model(x).argmax(1) == (y + 1) % 4).sum()  # <- miscounted-accuracy


def probabilities_tested_against_zero():
    nn.Linear(3, 1)(tg.randn(16, 3)).sigmoid() > 0  # noqa: B015  # <- miscounted-accuracy


def an_accuracy_in_whole_numbers():
    model, x, y = _trained(steps=3)
    (model(x).argmax(1) == y).sum() // 128  # <- miscounted-accuracy


def healthy_overfitting():
    (x, _), y, model = _blobs(192), tg.randint(4, (192,)), mlp(10, 64, 4)
    _classify(model, tg.optim.Adam(model.parameters(), lr=0.03), x, y, 60)
    (model(x[128:]).argmax(1) == y[128:]).sum()


def healthy_score_of_a_copy():
    model, x, y = _trained()
    other = nn.Sequential(nn.Linear(10, 16), nn.ReLU(), nn.Linear(16, 4))
    (other(x).argmax(1) == y).sum()
    other.load_state_dict(model.state_dict())
    (other(x).argmax(1) == y).sum()


def healthy_batch_norm_and_accuracy():
    model, x, y = _trained(nn.BatchNorm1d(16))
    (model.eval()(x).argmax(1) == y).sum()
    ((model(x)[:, 0] > 0).long() == y).sum()


def healthy_agent_that_acts_with_dropout_between_its_updates():
    model = nn.Sequential(nn.Linear(3, 8), nn.Dropout(0.1), nn.ReLU(), nn.Linear(8, 2))
    optimizer = tg.optim.SGD(model.parameters(), lr=0.01)
    for _ in range(4):
        optimizer.zero_grad()
        F.mse_loss(model(tg.randn(8, 3)), tg.randn(8, 2)).backward()
        optimizer.step()
        with tg.no_grad():
            model(tg.randn(1, 3)).argmax().item()


# Parameters that get no gradient.


def a_layer_that_is_never_called():
    first = nn.Linear(3, 3)
    second = nn.Linear(3, 3)  # <- unused-parameter
    train(
        [*first.parameters(), *second.parameters()], lambda: first(first(tg.randn(4, 3)).tanh()).pow(2).mean()
    )


def a_result_that_the_next_line_passes_over():
    first, second, last = nn.Linear(3, 3), nn.Linear(3, 3), nn.Linear(3, 1)

    def loss():
        a = first(tg.randn(4, 3)).tanh()
        b = second(a).tanh()  # noqa: F841
        return last(a).pow(2).mean()  # <- dropped-result

    train(nn.ModuleList([first, second, last]).parameters(), loss)


def an_optimizer_whose_parameters_stay_frozen():
    first, second = nn.Linear(3, 3), nn.Linear(3, 1)
    optimizers = [tg.optim.SGD(part.parameters(), lr=0.1) for part in (first, second)]
    first.requires_grad_(False)
    for _ in range(3):
        second.zero_grad()
        second(first(tg.randn(4, 3))).pow(2).mean().backward()
        optimizers[0].step()  # <- unused-parameter
        optimizers[1].step()


def a_check_of_the_gradients_that_never_lets_the_step_run():
    model = mlp(3, 4, 1)
    optimizer = tg.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(150):
        model(tg.randn(4, 3)).pow(2).mean().backward()  # <- no-step
        if all([p.grad.norm() < 0 for p in model.parameters()]):  # noqa: C419
            optimizer.step()
        optimizer.zero_grad()


def a_generator_that_only_the_critics_loss_reaches():
    forger, judge = mlp(2, 4, 2), mlp(2, 4, 1)
    optimizers = [tg.optim.SGD(one.parameters(), lr=0.01) for one in (forger, judge)]

    def update(optimizer, loss):
        forger.zero_grad()
        judge.zero_grad()
        loss.backward()
        optimizer.step()

    for _ in range(3):
        update(optimizers[1], (judge(forger(tg.randn(8, 2))) - judge(tg.randn(8, 2))).mean())
        update(optimizers[0], -judge(forger(tg.randn(8, 2)).detach()).mean())  # <- graph-cut


def healthy_model_with_a_head_that_is_not_needed():
    parts = nn.ModuleList([nn.Linear(3, 1), nn.Linear(3, 5)])
    train(parts.parameters(), lambda: parts[0](tg.randn(4, 3)).pow(2).mean())


def the_gradient_of_a_result():
    w = leaf(1.0, 2.0).reshape(2, 1)  # <- no-gradient
    w.sum().backward()
    print(w.grad)


def the_gradient_of_an_input_that_wants_none():
    x = tg.randn(4, 3)
    nn.Linear(3, 1)(x).sum().backward()
    print(x.grad)  # <- no-gradient


def the_gradient_of_an_input_behind_a_cut():
    x = tg.randn(4, 3, requires_grad=True)
    scaled = (2 * x).detach()  # <- graph-cut
    nn.Linear(3, 1)(scaled).sum().backward()
    print(x.grad)


def healthy_loop_over_the_gradients_that_there_are():
    model, w = mlp(3, 3, 1), leaf(1.0)
    model[0].requires_grad_(False)
    print(w.grad)
    (w * model(tg.randn(4, 3))).sum().backward()
    print([p.grad.norm() for p in model.parameters() if p.grad is not None])


def healthy_write_after_the_last_read():
    x = 2 * leaf(1.0, 2.0)
    y = -x
    x.data *= 5
    y.sum().backward()


def backward_from_several_numbers():
    errors = nn.Linear(3, 1)(tg.randn(4, 3)) ** 2  # <- refused-by-autograd
    errors.backward()


def an_update_outside_no_grad():
    w = leaf(1.0)
    (w * w).sum().backward()
    w -= 0.1 * w.grad  # <- refused-by-autograd


PROGRAMS = programs_in(globals())


@pytest.mark.parametrize("program", list(filter(marks, PROGRAMS)))
def test_kind_and_line(program):
    check_faulty(program)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("program", [one for one in PROGRAMS if not marks(one)])
def test_no_finding(program, seed):
    tg.manual_seed(seed)
    assert [str(one) for one in recorded(program, may_fail=False).findings] == []


def test_lucky_batches_early_in_a_warm_up_are_no_gain_that_the_rate_has_undone():
    tg.manual_seed(0)
    model, weights = mlp(10, 16, 4), tg.randn(10, 4)

    def loss(batch):
        x = tg.randn(batch, 10)
        return F.cross_entropy(model(x), (x @ weights + 2 * tg.randn(batch, 4)).argmax(1))

    def fine_tune():
        optimizer = tg.optim.Adam(model.parameters(), lr=0.001)
        schedule = tg.optim.lr_scheduler.LambdaLR(optimizer, lambda step: (step + 1) / 24)
        _fit(optimizer, lambda rows: loss(4), 24, schedule.step)

    _fit(tg.optim.Adam(model.parameters(), lr=0.02), lambda rows: loss(64), 150)
    for _ in range(20):
        assert [str(one) for one in recorded(fine_tune, may_fail=False).findings] == []


def _with_batch_norm_and_dropout(rate, steps):
    tg.manual_seed(0)
    model = nn.Sequential(nn.Linear(10, 16), nn.BatchNorm1d(16), nn.Dropout(0.1), nn.Linear(16, 1))
    x, optimizer = tg.randn(128, 10), tg.optim.SGD(model.parameters(), lr=rate, momentum=0.5)
    return _fit(optimizer, lambda rows: F.mse_loss(model(x[rows]), x[rows, :1]), steps)


def test_the_advice_gives_the_losses_that_following_it_gives():
    (finding,) = recorded(lambda: _with_batch_norm_and_dropout(1, 8), may_fail=False).findings
    assert "with a tenth of this rate, the first 8 steps end at" in finding.advice
    for label, rate in ("as it ran", 1), ("a tenth of this rate", 0.1):
        real = _with_batch_norm_and_dropout(rate, 8)
        assert finding.evidence.tried[label] == pytest.approx(real, rel=1e-3, nan_ok=True)


def test_steps_that_do_not_replay_as_they_ran_give_no_tried_advice():
    def program():
        model, x = nn.Linear(3, 1), tg.randn(16, 3)
        optimizer = tg.optim.SGD(model.parameters(), lr=3)
        for _ in range(8):
            optimizer.zero_grad()
            F.mse_loss(model(x), x[:, :1]).backward()
            model.weight.grad *= 2
            optimizer.step()

    (finding,) = recorded(program, may_fail=False).findings
    assert finding.kind == "learning-rate-too-high" and finding.evidence.tried == {}


def test_only_a_run_that_goes_badly_is_retrained(monkeypatch):
    changes = []
    monkeypatch.setattr(retraining.FirstSteps, "losses", lambda self, change, steps: changes.append(change))
    recorded(_trained, may_fail=False)
    assert changes == []
    recorded(a_rate_that_only_creeps, may_fail=False)
    assert changes


def test_a_large_pass_is_searched_for_leaks(monkeypatch):
    monkeypatch.setattr(probes, "LARGE", 0)
    words, head, text = nn.Embedding(200, 8), nn.Linear(8, 200), tg.randint(200, (4, 13))

    def program():
        x = words(text[:, :-1])
        mixed = (x @ x.transpose(1, 2)).softmax(-1) @ x
        F.cross_entropy(head(mixed).flatten(0, 1), text[:, 1:].flatten()).backward()

    trace = recorded(program, may_fail=False)
    assert [one.kind for one in trace.findings] == ["sees-its-answer"] and trace.notices == []


def test_passes_that_never_reach_the_loss_do_not_make_it_too_large(monkeypatch):
    monkeypatch.setattr(probes, "MOST_LINES", 20)
    model = mlp(3, 4, 2)

    def program():
        for _ in range(10):
            model(tg.randn(1, 3))
        train(model.parameters(), lambda: F.mse_loss(model(tg.randn(8, 3)), tg.randn(8, 2)))

    trace = recorded(program, may_fail=False)
    assert trace.notices == [] and any(sweep.spreads for sweep in trace._run.sweeps())


def test_the_first_loss_is_that_of_all_the_batches_of_the_first_update():
    w = leaf(1.0)
    optimizer = tg.optim.SGD([w], lr=0.1)

    def program():
        for _ in range(2):
            optimizer.zero_grad()
            for part in (1, 2):
                (part * w * w).sum().backward()
            optimizer.step()

    (training,) = trainings(Facts(recorded(program, may_fail=False)._run))
    assert training.first_loss == 3


def test_a_parameter_that_is_nan_from_the_start_is_not_called_bad_data():
    w = nn.Parameter(tg.tensor([float("nan")]))
    (finding,) = recorded(lambda: (2 * w).sum().backward(), may_fail=False).findings
    assert "It is a parameter" in finding.advice
