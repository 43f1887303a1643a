package driver

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

const page = 4096

type stopwatch struct {
	spent  units.Nanos
	drains int
}

func (s *stopwatch) Stall(length units.Nanos) { s.spent += length }
func (s *stopwatch) Drain()                   { s.drains++ }

func newTestDriver(capacity units.Bytes) (*Driver, *stopwatch) {
	constant := func(cost units.Nanos) hw.Curve { return hw.Curve{{Cost: cost}} }
	clock := &stopwatch{}
	return New(Config{Capacity: capacity, Clock: clock, Hardware: &hw.Profile{PageSize: page, Costs: hw.Costs{
		Create: constant(1), Map: constant(10), Unmap: constant(100), Release: constant(1000),
	}}}), clock
}

func TestRegionsAreWholePagesAtFallingAddresses(t *testing.T) {
	d, _ := newTestDriver(3 * page)
	first, err := d.Alloc(1)
	require.NoError(t, err)
	second, err := d.Alloc(page + 1)
	require.NoError(t, err)
	assert.Equal(t, first, second.Add(2*page))
	assert.False(t, d.Holds(units.Extent{Address: first - 1, Size: 2}), "regions that touch stay apart")

	_, err = d.Alloc(1)
	require.ErrorIs(t, err, hw.ErrOutOfMemory)
	d.Free(second)
	assert.EqualValues(t, page, d.Held())
	assert.EqualValues(t, 3*page, d.Peak())
}

func TestPagesAreChargedOneByOne(t *testing.T) {
	d, clock := newTestDriver(8 * page)
	base, err := d.Reserve(units.TiB)
	require.NoError(t, err)
	require.NoError(t, d.Map(units.Extent{Address: base, Size: 6 * page}, 2*page))
	assert.EqualValues(t, 33, clock.spent)
	d.Remap(units.Extent{Address: base, Size: 2 * page}, base.Add(6*page), 2*page)
	assert.EqualValues(t, 33+110, clock.spent)
	d.Unmap(units.Extent{Address: base.Add(2 * page), Size: 6 * page}, 2*page)
	assert.Equal(t, stopwatch{spent: 33 + 110 + 3300, drains: 2}, *clock)
	assert.Equal(t, Counters{Allocs: 1, Frees: 1, Calls: 4}, d.Counters)
}

func TestMappedRunsAgreeWithABitmap(t *testing.T) {
	d, _ := newTestDriver(units.GiB)
	base, err := d.Reserve(32 * page)
	require.NoError(t, err)
	var mapped [32]bool
	random := rand.New(rand.NewPCG(1, 0))
	for range 2000 {
		from := random.IntN(len(mapped))
		to, was := from, mapped[from]
		for ; to < len(mapped) && mapped[to] == was && (to == from || random.IntN(3) > 0); to++ {
			mapped[to] = !was
		}
		if extent := (units.Extent{Address: base.Add(units.Bytes(from * page)), Size: units.Bytes((to - from) * page)}); was {
			d.Unmap(extent, page)
		} else {
			require.NoError(t, d.Map(extent, page))
		}
		var want []Run
		for i, is := range mapped {
			if is && i > 0 && mapped[i-1] {
				want[len(want)-1].Size += page
			} else if is {
				want = append(want, Run{Extent: units.Extent{Address: base.Add(units.Bytes(i * page)), Size: page}, Serial: 1})
			}
		}
		require.Equal(t, want, d.AppendRuns(nil))
	}
}

func TestInventedAddressesAvoidAdoptedOnes(t *testing.T) {
	d, clock := newTestDriver(units.GiB)
	require.NoError(t, d.Adopt([]trace.Segment{
		{Address: 3 * page, Size: page, Range: 2 * page}, {Address: 8 * page, Size: page},
	}))
	assert.Zero(t, clock.spent)
	below, err := d.Alloc(page)
	require.NoError(t, err)
	assert.EqualValues(t, page, below)
	wrapped, err := d.Alloc(page)
	require.NoError(t, err)
	assert.Equal(t, lastAddress-page, wrapped)

	require.NoError(t, d.Map(units.Extent{Address: 4 * page, Size: 4 * page}, page))
	require.ErrorIs(t, d.Map(units.Extent{Address: 2 * page, Size: 7 * page}, page), hw.ErrOutOfMemory)
}
