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

func TestRegionsAreWholePages(t *testing.T) {
	d, _ := newTestDriver(3 * page)
	first, err := d.Alloc(1)
	require.NoError(t, err)
	second, err := d.Alloc(page + 1)
	require.NoError(t, err)
	assert.Equal(t, first.Add(page), second)
	assert.False(t, d.Holds(units.Extent{Address: second - 1, Size: 2}), "regions that touch stay apart")

	_, err = d.Alloc(1)
	require.ErrorIs(t, err, hw.ErrOutOfMemory)
	d.Free(second)
	assert.EqualValues(t, page, d.Held())
	assert.EqualValues(t, 3*page, d.Peak())
}

// The steps follow those of an H200's driver in a run of GPT-2.
func TestAddressesAreChosenAsByARealDriver(t *testing.T) {
	d, _ := newTestDriver(units.TiB)
	at := func(depth units.Bytes) units.Address { return firstAddress - units.Address(depth*units.MiB) }
	alloc := func(size, depth units.Bytes, why string) {
		address, err := d.Alloc(size * units.MiB)
		require.NoError(t, err)
		require.Equal(t, at(depth), address, why)
	}
	alloc(36, 64, "a reservation is whole granules")
	alloc(36, 128, "reservations fall")
	alloc(20, 92, "the lowest hole comes first")
	alloc(18, 28, "then the next that fits")
	alloc(564, 704, "no hole fits")
	alloc(1126, 1856, "no hole fits")
	alloc(1126, 3008, "no hole fits")
	d.Free(at(704))
	d.Free(at(1856))
	alloc(1146, 1280, "the top of the highest gap is used again")
	d.Free(at(128))
	alloc(30, 128, "a reservation lasts while any region is in it")
}

func TestRegionsNeverOverlap(t *testing.T) {
	d, _ := newTestDriver(units.TiB)
	random := rand.New(rand.NewPCG(2, 0))
	for range 3000 {
		runs := d.AppendSegments(nil)
		for i := 1; i < len(runs); i++ {
			require.LessOrEqual(t, runs[i-1].End(), runs[i].Address)
		}
		if pick := random.IntN(100); pick < len(runs) {
			d.Free(runs[pick].Address)
			continue
		}
		_, err := d.Alloc(units.Bytes(1+random.IntN(80)) * units.MiB)
		require.NoError(t, err)
		require.Len(t, d.AppendSegments(nil), len(runs)+1)
	}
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
		var want []Segment
		for i, is := range mapped {
			if is && i > 0 && mapped[i-1] {
				want[len(want)-1].Size += page
			} else if is {
				want = append(want, Segment{Extent: units.Extent{Address: base.Add(units.Bytes(i * page)), Size: page}, Serial: 1})
			}
		}
		require.Equal(t, want, d.AppendSegments(nil))
	}
}

func TestInventedAddressesAvoidAdoptedOnes(t *testing.T) {
	d, clock := newTestDriver(units.GiB)
	require.NoError(t, d.Adopt([]trace.Segment{
		{Address: 3 * page, Size: page, Range: 2 * page}, {Address: 8 * page, Size: page},
	}))
	assert.Zero(t, clock.spent)
	wrapped, err := d.Alloc(page)
	require.NoError(t, err)
	assert.Equal(t, lastAddress-page, wrapped)

	require.NoError(t, d.Map(units.Extent{Address: 4 * page, Size: 4 * page}, page))
	require.ErrorIs(t, d.Map(units.Extent{Address: 2 * page, Size: 7 * page}, page), hw.ErrOutOfMemory)
}

func TestAHandleIsUnmappedOnlyWhole(t *testing.T) {
	d, clock := newTestDriver(16 * page)
	base, err := d.Reserve(16 * page)
	require.NoError(t, err)
	pages := func(from, count units.Bytes) units.Extent {
		return units.Extent{Address: base.Add(from * page), Size: count * page}
	}
	require.NoError(t, d.Map(pages(0, 4), 2*page))
	require.NoError(t, d.Map(pages(4, 3), 3*page))
	d.Remap(pages(2, 5), base.Add(8*page), 5*page)
	assert.EqualValues(t, 3*11+2*110, clock.spent, "the price follows the handles, whatever the caller calls a page")
	d.Unmap(pages(8, 2), page)
	assert.EqualValues(t, 3*11+2*110+1100, clock.spent)
	assert.PanicsWithError(t, "driver: "+base.Add(11*page).String()+" is inside a physical handle of 12 KiB, which can only be unmapped whole",
		func() { d.Unmap(pages(10, 1), page) })
	assert.Panics(t, func() { d.Remap(pages(1, 1), base.Add(15*page), page) })
}
