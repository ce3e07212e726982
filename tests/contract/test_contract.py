"""The eight promises that every op keeps. An op joins by adding to `samples/`."""

import io
import re
from functools import partial

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from .. import torchscript
from ..checks import (
    FLOATS,
    LAYOUTS,
    assert_matches_reference,
    assert_near,
    assert_same,
    both_ways,
    events,
    is_dense,
    thread_count,
)
from ..samples import BAD_CALLS, SAMPLES

SMALL, USUAL, OTHER, LARGE = (1, 4, 5), (2, 11, 13), (2, 18, 9), (3, 150, 171)


@pytest.fixture(params=SAMPLES, ids=lambda sample: sample.name)
def sample(request):
    return request.param


@pytest.fixture
def make(sample, device):
    sample.module.to(device)

    def inputs(size=USUAL, dtype=torch.float32):
        made = sample.make(*size)
        return [x.to(device, dtype if x.is_floating_point() else None) for x in made]

    return inputs


def samples_where(holds):
    return pytest.mark.parametrize(
        "sample", [*filter(holds, SAMPLES)], ids=lambda sample: sample.name
    )


def floating(inputs):
    return tuple(i for i, x in enumerate(inputs) if x.is_floating_point())


def over_floating(op, inputs):
    """Return the op as a function of its floating inputs, and those inputs."""
    places = floating(inputs)

    def bound(*values):
        given = dict(zip(places, values, strict=True))
        return op(*(given.get(i, x) for i, x in enumerate(inputs)))

    return bound, tuple(inputs[i] for i in places)


def storages(tensors):
    return {x.untyped_storage().data_ptr() for x in tensors}


def assert_all_near(actual, expected):
    for one, other in zip(actual, expected, strict=True):
        assert_near(one, other)


class OurCalls(TorchDispatchMode):
    """Records the calls of our operators."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func.namespace == "torch_gradops":
            self.calls.append((func, args, kwargs or {}))
        return func(*args, **(kwargs or {}))


class Forget(torch.autograd.Function):
    forward = staticmethod(lambda _, x: x.clone())
    backward = staticmethod(lambda *_: None)


@pytest.mark.kernels
class TestValues:
    @pytest.mark.parametrize("size", [SMALL, USUAL, (1, 37, 41)], ids=str)
    @pytest.mark.parametrize("dtype", FLOATS, ids=str)
    def test_equal_the_reference(self, sample, make, size, dtype):
        inputs = make(size, dtype)
        expected = torch.promote_types(dtype, torch.float32) if sample.is_loss else dtype
        assert sample.module(*inputs).dtype == expected
        assert_matches_reference(sample.module, sample.reference, inputs)


class TestDerivatives:
    def test_gradcheck(self, sample, make):
        op, inputs = over_floating(sample.module, make(SMALL, torch.float64))
        inputs = [x.requires_grad_() for x in inputs]
        assert torch.autograd.gradcheck(op, inputs, check_forward_ad=True)
        assert torch.autograd.gradgradcheck(op, inputs, check_fwd_over_rev=True)

    @pytest.mark.parametrize("transform", ["grad", "vjp", "jvp", "jacrev", "jacfwd", "hvp"])
    def test_transforms(self, sample, make, transform):
        def apply(module, inputs):
            op, values = over_floating(module, inputs)
            every = tuple(range(len(values)))
            tangents = tuple(x.flip(-1).cos() for x in values)
            gradient = torch.func.grad(lambda *xs: op(*xs).sin().sum(), every)
            return {
                "grad": lambda: gradient(*values),
                "vjp": lambda: torch.func.vjp(op, *values)[1](op(*values).cos()),
                "jvp": lambda: torch.func.jvp(op, values, tangents),
                "jacrev": lambda: torch.func.jacrev(op, every)(*values),
                "jacfwd": lambda: torch.func.jacfwd(op, every)(*values),
                "hvp": lambda: torch.func.jvp(gradient, values, tangents)[1],
            }[transform]()

        inputs = make(SMALL, torch.float64)
        expected = apply(sample.reference, [x.cpu() for x in inputs])
        assert_all_near(apply(sample.module, inputs), expected)

    @pytest.mark.filterwarnings("error:There is a performance drop")
    def test_vmap(self, sample, make):
        first, second = make(), make()
        for mapped in {(0,), (len(first) - 1,), tuple(range(len(first)))}:
            others = [second[i] if i in mapped else x for i, x in enumerate(first)]
            stacked = [
                torch.stack([x, others[i]], 1) if i in mapped else x for i, x in enumerate(first)
            ]
            in_dims = tuple(1 if i in mapped else None for i in range(len(first)))
            expected = torch.stack([sample.module(*first), sample.module(*others)])
            assert_near(torch.vmap(sample.module, in_dims)(*stacked), expected)

    @pytest.mark.parametrize("strategy", ["reverse-mode", "forward-mode"])
    def test_vectorized_jacobian(self, sample, make, strategy):
        op, inputs = over_floating(sample.module, make(SMALL, torch.float64))
        jacobian = partial(torch.autograd.functional.jacobian, op, inputs)
        assert_all_near(jacobian(vectorize=True, strategy=strategy), jacobian())

    def test_an_undefined_upstream_gradient_stays_undefined(self, sample, make):
        op, inputs = over_floating(sample.module, make())
        Forget.apply(op(*(x.requires_grad_() for x in inputs))).sum().backward()
        assert [x.grad for x in inputs] == [None] * len(inputs)

    def test_only_needed_inputs_are_saved(self, sample, make):
        for wanted in floating(make()):
            inputs, saved = make(), []
            expected = both_ways(sample.module, inputs, torch.ones_like(sample.module(*inputs)))
            inputs[wanted].requires_grad_()
            with torch.autograd.graph.saved_tensors_hooks(
                lambda x, saved=saved: saved.append(x) or x, lambda x: x
            ):
                result = sample.module(*inputs)
            saved = [x for x in saved if x.is_floating_point()]
            kept = storages(saved) & storages(inputs) if sample.builds_lattice else storages(saved)
            assert kept == storages(inputs[i] for i in sample.needs[wanted])
            result.sum().backward()
            assert_near(inputs[wanted].grad, expected[1 + floating(inputs).index(wanted)])


def leaf(x, requires_grad):
    return x.detach().requires_grad_(requires_grad and x.is_floating_point())


def reloaded(module, save, load):
    file = io.BytesIO()
    save(module, file)
    file.seek(0)
    return load(file)


class TestTracing:
    @staticmethod
    def assert_follows_sizes(converted, sample, make):
        for size in (USUAL, OTHER):
            inputs = make(size)
            assert_all_near(both_ways(converted, inputs), both_ways(sample.module, inputs))

    def test_opcheck(self, sample, make):
        with OurCalls() as recorder:
            both_ways(sample.module, make())
        assert recorder.calls
        for op, args, kwargs in recorder.calls:
            derived = torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), "Autograd")
            leaves = tree_map_only(torch.Tensor, partial(leaf, requires_grad=derived), args)
            torch.library.opcheck(op, leaves, kwargs)

    def test_script(self, sample, make):
        scripted = reloaded(torchscript.script(sample.module), torchscript.save, torchscript.load)
        self.assert_follows_sizes(scripted, sample, make)

    @pytest.mark.filterwarnings("error::torch.jit.TracerWarning")
    def test_trace(self, sample, make):
        traced = torchscript.trace(sample.module, make())
        self.assert_follows_sizes(
            reloaded(traced, torchscript.save, torchscript.load), sample, make
        )

    def test_fx(self, sample, make):
        self.assert_follows_sizes(torch.fx.symbolic_trace(sample.module), sample, make)

    def test_compile(self, sample, make):
        torch.compiler.reset()
        compiled = torch.compile(sample.module, backend="aot_eager", fullgraph=True, dynamic=True)
        both_ways(compiled, make())
        with torch.compiler.set_stance("fail_on_recompile"):
            self.assert_follows_sizes(compiled, sample, make)

    def test_compiled_autograd(self, sample, make):
        torch.compiler.reset()
        op, inputs = over_floating(sample.module, make())
        loss = op(*(x.requires_grad_() for x in inputs)).sin().sum()
        expected = torch.autograd.grad(loss, inputs, retain_graph=True)
        with torch._dynamo.compiled_autograd._enable(torch.compile(backend="eager")):
            loss.backward()
        assert_all_near([x.grad for x in inputs], expected)

    def test_inductor(self, sample, make):
        """Inductor relies on the strides that the Meta kernel promises."""
        torch.compiler.reset()
        inputs = [LAYOUTS["channels_last"](x) for x in make()]
        compiled = torch.compile(sample.module, fullgraph=True)
        assert_all_near(both_ways(compiled, inputs), both_ways(sample.module, inputs))

    def test_export(self, sample, make):
        sides = (torch.export.Dim("height", min=5), torch.export.Dim("width", min=5))
        shapes = [
            axes and dict(zip(axes, sides[: len(axes)], strict=True)) for axes in sample.image_axes
        ]
        program = torch.export.export(sample.module, tuple(make()), dynamic_shapes=shapes)
        program = reloaded(program, torch.export.save, torch.export.load)
        self.assert_follows_sizes(program.module(), sample, make)


class TestTypes:
    @pytest.mark.parametrize(
        "dtype",
        [torch.bool, torch.uint8, torch.int16, torch.int32, torch.int64, torch.complex128],
        ids=str,
    )
    @samples_where(lambda sample: sample.moves)
    def test_movers_take_any_type(self, sample, make, dtype):
        (x,) = make()
        values = torch.randint(-(2**62), 2**62, x.shape, device=x.device)
        values = (values > 0) if dtype is torch.bool else values.to(dtype)
        places = torch.arange(1, x.numel() + 1).double().view(x.shape)
        picked = sample.reference(places).long()
        expected = torch.cat([values.new_zeros(1), values.flatten()])[picked]
        assert_same(sample.module(values), expected)

    def test_autocast(self, sample, make, device):
        inputs = make()
        expected = sample.module(*(x.bfloat16() if sample.autocasts else x for x in inputs))
        with torch.autocast(device.type, torch.bfloat16):
            assert_same(sample.module(*inputs), expected)


@pytest.mark.kernels
class TestTensorsAsUsersHaveThem:
    @pytest.mark.parametrize("layout", LAYOUTS)
    @pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
    def test_layouts(self, sample, make, layout, dtype):
        inputs = [LAYOUTS[layout](x) for x in make((2, 12, 16), dtype)]
        clean = [x.clone(memory_format=torch.contiguous_format) for x in inputs]
        upstream = LAYOUTS[layout](torch.randn_like(sample.module(*clean)))
        clean_upstream = upstream.clone(memory_format=torch.contiguous_format)
        results = both_ways(sample.module, inputs, upstream)
        assert_all_near(results, both_ways(sample.module, clean, clean_upstream))
        assert is_dense(results[0])
        results[0].zero_()
        assert_same([*inputs, upstream], [*clean, clean_upstream])

    # PyTorch has no such memory format for signals.
    @samples_where(lambda sample: not sample.is_loss and "1d" not in sample.name)
    def test_channels_last_is_kept(self, sample, make):
        result = sample.module(*map(LAYOUTS["channels_last"], make()))
        assert result.movedim(1, -1).is_contiguous()

    def test_result_is_safe_to_modify(self, sample, make):
        inputs = make()
        modified = both_ways(lambda *xs: sample.module(*xs).relu_(), inputs)
        assert_same(modified, both_ways(lambda *xs: sample.module(*xs).relu(), inputs))

    def test_empty_batch(self, sample, make):
        assert_matches_reference(sample.module, sample.reference, make((0, 6, 7)))


class TestRepeatable:
    @pytest.mark.filterwarnings("ignore:.*Profiler")
    def test_only_the_vendors_samples_reach_the_vendor(self, sample, make):
        called = events(lambda: both_ways(sample.module, make(LARGE)))
        assert ("torch_gradops::vendor_route" in called) == sample.vendor

    def test_same_bits_on_every_run_and_thread_count(self, sample, make):
        inputs = make(LARGE)
        expected = both_ways(sample.module, inputs)
        for count in (torch.get_num_threads(),) if sample.vendor else (1, 2, 5):
            with thread_count(count):
                assert_same(both_ways(sample.module, inputs), expected)


class TestGoodCitizen:
    def test_result_comes_from_pytorchs_allocator(self, sample, make):
        result = sample.module(*make())
        assert result.untyped_storage().resizable()
        assert result.untyped_storage().nbytes() == result.nbytes

    @pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
    @pytest.mark.parametrize("device", ["cuda"])
    @samples_where(lambda sample: not sample.builds_lattice)
    def test_cuda_graph_replays_on_new_data(self, sample, make):
        """Capture fails on any other stream, host synchronisation or outside allocation."""
        inputs, fresh = make(), make()
        upstream = torch.randn_like(sample.module(*inputs))
        expected = both_ways(sample.module, fresh, upstream)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            results = both_ways(sample.module, inputs, upstream)
        for x, new in zip(inputs, fresh, strict=True):
            x.copy_(new)
        graph.replay()
        assert_same(results, expected)

    @pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
    @pytest.mark.parametrize("device", ["cuda:1"])
    def test_runs_on_the_inputs_device(self, sample, make):
        assert_matches_reference(sample.module, sample.reference, make())
        assert torch.cuda.current_device() == 0


class TestBadInput:
    @pytest.mark.parametrize("bad", BAD_CALLS, ids=lambda bad: bad.name)
    def test_names_the_cause(self, bad, device):
        with pytest.raises(bad.error, match="(?s)" + ".*".join(map(re.escape, bad.words))):
            bad.call(device)
