package gen

import (
	"fmt"
	"math"
	"math/bits"

	"github.com/allocsim/allocsim/internal/random"
	"github.com/allocsim/allocsim/units"
)

// churn allocates one block per tick, and frees it after a random number of ticks whose mean is
// Live; by Little's law about Live blocks are then alive.
type churn struct {
	seeded
	Live        int64       `option:"live" help:"about how many blocks are alive at once" min:"1" max:"10000000"`
	Events      int64       `option:"events" help:"about how many events in all; 0 means 50 for each live block" min:"0" max:"100000000000"`
	Sizes       string      `option:"sizes" help:"distribution of sizes" choices:"log-uniform,uniform,log-normal,powers-of-two"`
	MinSize     units.Bytes `option:"min_size" help:"smallest block" min:"1" max:"64GiB"`
	MaxSize     units.Bytes `option:"max_size" help:"largest block" min:"1" max:"64GiB"`
	Lifetimes   string      `option:"lifetimes" help:"distribution of lifetimes" choices:"exponential,uniform,pareto,constant"`
	KernelEvery int64       `option:"kernel_every" help:"allocations for each kernel; 0 means no kernels" min:"0"`
}

func newChurn() workload {
	return &churn{
		seeded: seeded{1}, Live: 1000, Sizes: "log-uniform", MinSize: 256, MaxSize: 4 * units.MiB,
		Lifetimes: "exponential", KernelEvery: 16,
	}
}

func (c *churn) Validate() error {
	if c.MinSize > c.MaxSize {
		return fmt.Errorf("min_size, %v, is above max_size, %v", c.MinSize, c.MaxSize)
	}
	if low, high := c.exponents(); c.Sizes == "powers-of-two" && low > high {
		return fmt.Errorf("no power of two lies between min_size, %v, and max_size, %v", c.MinSize, c.MaxSize)
	}
	if c.Events != 0 && c.Events < 2*c.Live {
		return fmt.Errorf("%d live blocks take at least %d events: raise events or lower live", c.Live, 2*c.Live)
	}
	return nil
}

// exponents bounds the powers of two that lie in the range of sizes.
func (c *churn) exponents() (low, high int64) {
	return int64(bits.Len64(uint64(c.MinSize - 1))), int64(bits.Len64(uint64(c.MaxSize))) - 1
}

func (c *churn) play(e *emitter) {
	const ticksPerStep = 1024
	events := c.Events
	if events == 0 {
		events = 50 * c.Live
	}
	var live deathQueue
	size := c.sizer(e)
	spawn := func(tick, death int64) {
		b := e.alloc(units.Bytes(size()))
		if c.KernelEvery > 0 && tick%c.KernelEvery == 0 {
			combine(e, b, live)
		}
		live.push(mortal{death, b})
	}

	e.phase("fill")
	for i := int64(0); i < c.Live && !e.Stopped; i++ {
		spawn(i, c.lifetime(e, true))
	}
	e.sync()
	e.phase("churn")
	for tick := int64(1); e.events+int64(len(live)) < events && !e.Stopped; tick++ {
		for len(live) > 0 && live[0].death <= tick {
			e.free(live.pop())
		}
		spawn(tick, tick+c.lifetime(e, false))
		if tick%ticksPerStep == 0 {
			e.sync()
		}
	}
	e.sync()
	e.phase("drain")
	for len(live) > 0 {
		e.free(live.pop())
	}
}

// combine launches a kernel that fills a new block from a live one.
func combine(e *emitter, fresh block, live deathQueue) {
	const operationsPerByte = 8
	var operand block
	if len(live) > 0 {
		operand = live[len(live)/2].block
	}
	e.kernel("combine", operationsPerByte*int64(fresh.size+operand.size), operand, fresh)
}

func (c *churn) sizer(e *emitter) func() int64 {
	sizes := random.NewLogRange(int64(c.MinSize), int64(c.MaxSize))
	switch c.Sizes {
	case "uniform":
		return func() int64 { return e.Between(int64(c.MinSize), int64(c.MaxSize)) }
	case "log-normal":
		// The mean of four is close to normal, and never leaves the range.
		return func() int64 { return sizes.At((e.Unit() + e.Unit() + e.Unit() + e.Unit()) / 4) }
	case "powers-of-two":
		low, high := c.exponents()
		return func() int64 { return 1 << e.Between(low, high) }
	}
	return func() int64 { return sizes.At(e.Unit()) }
}

// lifetime draws a life in ticks. With remaining set it draws what is left of a life that is under
// way at a random moment, so that the first blocks start in the steady state.
func (c *churn) lifetime(e *emitter, remaining bool) int64 {
	var life float64 // in mean lives
	switch {
	case c.Lifetimes == "exponential":
		life = e.Exponential()
	case c.Lifetimes == "uniform" && remaining:
		life = 2 * (1 - math.Sqrt(e.Unit()))
	case c.Lifetimes == "uniform":
		life = 2 * e.Unit()
	case c.Lifetimes == "pareto" && remaining:
		life = 1/e.Unit() - 1
	case c.Lifetimes == "pareto":
		life = 1/math.Sqrt(e.Unit()) - 1
	case remaining:
		life = e.Unit()
	default:
		life = 1
	}
	const forever = 1 << 60
	return int64(math.Ceil(min(life*float64(c.Live), forever)))
}

type mortal struct {
	death int64
	block block
}

// deathQueue is a binary heap, soonest death first. container/heap would allocate for each block.
type deathQueue []mortal

func (q *deathQueue) push(m mortal) {
	heap := append(*q, m)
	i := len(heap) - 1
	for ; i > 0 && heap[(i-1)/2].death > m.death; i = (i - 1) / 2 {
		heap[i] = heap[(i-1)/2]
	}
	heap[i], *q = m, heap
}

func (q *deathQueue) pop() block {
	heap, n := *q, len(*q)-1
	first, last := heap[0], heap[n]
	i := 0
	for child := 1; child < n; i, child = child, 2*child+1 {
		if child+1 < n && heap[child+1].death < heap[child].death {
			child++
		}
		if heap[child].death >= last.death {
			break
		}
		heap[i] = heap[child]
	}
	heap[i], *q = last, heap[:n]
	return first.block
}
