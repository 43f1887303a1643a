package policytest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/units"
)

// step is a line of a script and the block that it concerns. Dropping every step of some blocks
// leaves a valid script, which is how a failure is shrunk.
type step struct {
	block int
	text  string
}

type workload []step

// A workload uses so many streams, the default one included, so many private pools and so many
// call sites, the unknown one included.
const streams, pools, sites = 3, 2, 7

// String returns the script, which ends by letting go of every pool.
func (w workload) String() string {
	var text strings.Builder
	for _, s := range w {
		text.WriteString(s.text + "\n")
	}
	for pool := 1; pool <= pools; pool++ {
		if name := fmt.Sprintf("pool=%d", pool); strings.Contains(text.String(), name) {
			text.WriteString("empty_cache " + name + "\n")
		}
	}
	return text.String()
}

// generator draws a workload that uses every operation of a trace.
type generator struct {
	random  *rand.Rand
	largest units.Bytes
	steps   workload
	sizes   []units.Bytes
	streams map[int]int // by block
	// The blocks in each state.
	allocated, pending, reserved []int
}

// generate returns about length steps with sizes up to largest, after which no block is live.
func generate(seed uint64, length int, largest units.Bytes) workload {
	g := generator{random: rand.New(rand.NewPCG(seed, 0)), largest: largest, streams: map[int]int{}}
	for len(g.steps) < length {
		// Waves of growth and decline make holes, and empty the pool now and then.
		growing := len(g.steps)*6/length%2 == 0
		switch draw := g.random.IntN(100); {
		case draw < 20 || draw < 55 && growing:
			g.request()
		case draw < 88:
			g.end()
		default:
			g.aside()
		}
	}
	for len(g.allocated)+len(g.pending)+len(g.reserved) > 0 {
		g.end()
	}
	return g.steps
}

func (g *generator) add(block int, format string, args ...any) {
	g.steps = append(g.steps, step{block: block, text: fmt.Sprintf(format, args...)})
}

func (g *generator) oneIn(n int) bool { return g.random.IntN(n) == 0 }

// size favours what finds faults: sizes seen before, and those next to a power of two.
func (g *generator) size() units.Bytes {
	size := units.Bytes(math.Exp2(math.Sqrt(g.random.Float64()) * math.Log2(float64(g.largest))))
	switch {
	case len(g.sizes) > 0 && g.oneIn(4):
		size = g.sizes[g.random.IntN(len(g.sizes))]
	case g.oneIn(4):
		size = 1<<g.random.IntN(int(math.Log2(float64(g.largest)))) + units.Bytes(g.random.IntN(3)-1)
	}
	g.sizes = append(g.sizes, max(size, 1))
	return max(size, 1)
}

func (g *generator) request() {
	block := len(g.steps)
	text := fmt.Sprintf("b%d %d", block, int64(g.size()))
	text += fmt.Sprintf(" site=%d", block%sites)
	if g.oneIn(8) {
		g.streams[block] = 1 + g.random.IntN(streams-1)
		text += fmt.Sprintf(" stream=%d", g.streams[block])
	}
	if g.oneIn(10) {
		text += fmt.Sprintf(" pool=%d", 1+g.random.IntN(pools))
	}
	if g.oneIn(12) {
		text += fmt.Sprintf(" align=%d", []int{8, 96, 1024, 4096}[g.random.IntN(4)])
	}
	if g.oneIn(16) {
		text += " pinned"
	}
	switch {
	case g.oneIn(10):
		g.add(block, "reserve %s", text)
		g.reserved = append(g.reserved, block)
	case g.oneIn(50):
		g.add(block, "alloc %s failed", text)
	default:
		g.add(block, "alloc %s", text)
		g.allocated = append(g.allocated, block)
	}
}

// move takes a random block from one state to another, or to none.
func (g *generator) move(op string, from, to *[]int) {
	if len(*from) == 0 {
		return
	}
	i := g.random.IntN(len(*from))
	block := (*from)[i]
	*from = slices.Delete(*from, i, i+1)
	if to != nil {
		*to = append(*to, block)
	}
	g.add(block, "%s b%d", op, block)
}

func (g *generator) end() {
	switch g.random.IntN(10) {
	case 0:
		g.move("claim", &g.reserved, &g.allocated)
	case 1:
		g.move("release", &g.reserved, nil)
	case 2:
		g.move("free_request", &g.allocated, &g.pending)
	case 3:
		g.move("free_complete", &g.pending, nil)
	default:
		g.move("free", &g.allocated, nil)
	}
}

// aside adds a step that asks for no memory.
func (g *generator) aside() {
	own := len(g.steps)
	switch {
	case g.oneIn(12):
		g.add(own, "empty_cache")
	case g.oneIn(16):
		g.add(own, "empty_cache pool=%d", 1+g.random.IntN(pools))
	case g.oneIn(6):
		g.add(own, "sync; phase step%d", own%3)
	case len(g.allocated) > 0 && g.oneIn(2):
		block := g.allocated[g.random.IntN(len(g.allocated))]
		g.add(block, "compute k bytes=%d uses=b%d stream=%d", int64(g.largest), block, g.streams[block])
	case g.oneIn(3):
		g.add(own, "compute long time=5ms stream=%d", g.random.IntN(streams))
	default:
		g.add(own, "wait %dus", 1<<g.random.IntN(17))
	}
}

// shrink drops ever smaller groups of blocks for as long as the workload still fails.
func shrink(w workload, fails func(workload) bool) workload {
	blocks := len(w)
	for width := (blocks + 1) / 2; width > 0; width /= 2 {
		for low := 0; low < blocks; low += width {
			smaller := slices.DeleteFunc(slices.Clone(w), func(s step) bool { return s.block >= low && s.block < low+width })
			if len(smaller) < len(w) && fails(smaller) {
				w = smaller
			}
		}
	}
	return w
}
