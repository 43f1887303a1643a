package planner

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/units"
)

func solve(t testing.TB, buffers []Buffer, options Options) *Solution {
	t.Helper()
	plan, err := Solve(context.Background(), buffers, options)
	require.NoError(t, err)
	return plan
}

func unlimitedSearch(buffers []Buffer) *search {
	return newSearch(itemsOf(buffers), &meter{ctx: context.Background(), limit: math.MaxInt64})
}

func collide(a, b Buffer, aOffset, bOffset units.Bytes) bool {
	return max(a.Lower, b.Lower) < min(a.Upper, b.Upper) && max(aOffset, bOffset) < min(aOffset+a.Size, bOffset+b.Size)
}

// fitsByBruteForce tries every offset for every buffer.
func fitsByBruteForce(buffers []Buffer, offsets []units.Bytes, height units.Bytes) bool {
	if len(offsets) == len(buffers) {
		return true
	}
	b := buffers[len(offsets)]
	for offset := units.Bytes(0); offset+b.Size <= height; offset += max(b.Alignment, 1) {
		free := true
		for j, other := range offsets {
			free = free && !collide(b, buffers[j], offset, other)
		}
		if free && fitsByBruteForce(buffers, append(offsets, offset), height) {
			return true
		}
	}
	return false
}

// crowded returns up to count buffers that leave little of the height unused, which is where
// plans above the peak of live bytes occur.
func crowded(random *rand.Rand, count, ticks int, height, maxSize units.Bytes, alignments []units.Bytes) []Buffer {
	var buffers []Buffer
	load := make([]units.Bytes, ticks)
	for tries := 0; len(buffers) < count && tries < 20*count; tries++ {
		lower := random.IntN(ticks)
		upper := min(ticks, lower+1+random.IntN(3))
		size := min(1+units.Bytes(random.Int64N(int64(maxSize))), height-slices.Max(load[lower:upper]))
		if size == 0 {
			continue
		}
		for tick := lower; tick < upper; tick++ {
			load[tick] += size
		}
		buffers = append(buffers, Buffer{
			ID: strconv.Itoa(len(buffers)), Lower: int64(lower), Upper: int64(upper), Size: size,
			Alignment: alignments[random.IntN(len(alignments))],
		})
	}
	slices.SortStableFunc(buffers, func(a, b Buffer) int { return int(a.Lower - b.Lower) })
	return buffers
}

func TestAgreesWithBruteForce(t *testing.T) {
	for _, alignments := range [][]units.Bytes{{0}, {2}, {1, 1, 2, 3}, {2, 4}} {
		aboveBound := 0
		for seed := range uint64(1500) {
			random := rand.New(rand.NewPCG(seed, 1))
			buffers := crowded(random, 4+random.IntN(12), 7, 5+units.Bytes(seed%4), 4, alignments)
			label := fmt.Sprintf("seed %d, alignments %d", seed, alignments)
			best := units.Bytes(1)
			for !fitsByBruteForce(buffers, nil, best) {
				best++
			}

			plan := solve(t, buffers, Options{})
			require.Equal(t, best, plan.Height, label)
			require.Equal(t, Optimal, plan.Status, label)
			require.True(t, solve(t, buffers, Options{Capacity: best}).Status.Fits(), label)
			require.Equal(t, Infeasible, solve(t, buffers, Options{Capacity: best - 1}).Status, label)
			if best > plan.LowerBound {
				aboveBound++
			}

			// The heuristics solve most of these, so the search is also asked directly.
			s := unlimitedSearch(buffers)
			require.Equal(t, impossible, s.within(best-1, math.MaxInt64), label)
			require.Equal(t, found, s.within(best, math.MaxInt64), "nogoods from a lower height must go: "+label)
			offsets := make([]units.Bytes, len(buffers))
			for i, it := range s.items {
				offsets[it.buffer] = s.least[i]
			}
			require.NoError(t, Validate(buffers, offsets, best), label)
		}
		assert.Positive(t, aboveBound, "no problem with alignments %d needed a proof", alignments)
	}
}

// tiled cuts a rectangle into buffers with no gap, so that the best height is known.
func tiled(random *rand.Rand, ticks int, height units.Bytes) []Buffer {
	var buffers []Buffer
	floor := make([]units.Bytes, ticks)
	for level := units.Bytes(0); level < height; level = slices.Min(floor) {
		lower := slices.Index(floor, level)
		upper := lower + 1
		for upper < ticks && floor[upper] == level && random.IntN(6) > 0 {
			upper++
		}
		size := min(height-level, 1+units.Bytes(random.Int64N(int64(height/3))))
		for tick := lower; tick < upper; tick++ {
			floor[tick] += size
		}
		buffers = append(buffers, Buffer{ID: strconv.Itoa(len(buffers)), Lower: int64(lower), Upper: int64(upper), Size: size})
	}
	return buffers
}

// A wrong explanation of a conflict would jump over a decision that matters, and call a problem
// that is too large for brute force infeasible.
func TestFindsPerfectPackings(t *testing.T) {
	searched := 0
	for seed := range uint64(600) {
		buffers := tiled(rand.New(rand.NewPCG(seed, 2)), 40, 48)
		require.Equal(t, Optimal, solve(t, buffers, Options{Capacity: 48}).Status, "seed %d", seed)
		require.Equal(t, found, unlimitedSearch(buffers).within(48, math.MaxInt64), "seed %d", seed)
		if solve(t, buffers, Options{Capacity: 48, Steps: 1}).Status == NotFound {
			searched++
		}
	}
	assert.Greater(t, searched, 100, "the first plan should miss many of them")
}

func TestPlanDoesNotDependOnTheOrderOfBuffers(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	buffers := tiled(random, 30, 64)
	first := solve(t, buffers, Options{Steps: 1e7})
	assert.Equal(t, first, solve(t, buffers, Options{Steps: 1e7}))
	random.Shuffle(len(buffers), func(i, j int) { buffers[i], buffers[j] = buffers[j], buffers[i] })
	second := solve(t, buffers, Options{Steps: 1e7})
	assert.Equal(t, first.Height, second.Height)
	assert.Equal(t, first.Steps, second.Steps)
}

func TestSmallCases(t *testing.T) {
	for name, c := range map[string]struct {
		buffers  []Buffer
		capacity units.Bytes
		want     Solution
	}{
		"nothing": {want: Solution{Offsets: []units.Bytes{}, Status: Optimal}},
		"lifetimes are half-open": {
			buffers: []Buffer{{Lower: 0, Upper: 2, Size: 8}, {Lower: 2, Upper: 4, Size: 8}},
			want:    Solution{Offsets: []units.Bytes{0, 0}, Height: 8, LowerBound: 8, Status: Optimal},
		},
		"empty and never live": {
			buffers: []Buffer{{Lower: 0, Upper: 4}, {Lower: 0, Upper: 4, Size: 2}, {Lower: 1, Upper: 1, Size: 3}},
			want:    Solution{Offsets: []units.Bytes{0, 0, 0}, Height: 3, LowerBound: 3, Status: Optimal},
		},
		"extreme times": {
			buffers: []Buffer{{Lower: math.MinInt64, Upper: math.MaxInt64, Size: 1}, {Lower: -1, Upper: 0, Size: 2}},
			want:    Solution{Offsets: []units.Bytes{2, 0}, Height: 3, LowerBound: 3, Status: Optimal},
		},
		"the most padded goes on top": {
			buffers: []Buffer{{Upper: 1, Size: 9, Alignment: 8}, {Upper: 1, Size: 7, Alignment: 8}},
			want:    Solution{Offsets: []units.Bytes{8, 0}, Height: 17, LowerBound: 16, Status: Optimal},
		},
		"live bytes above the capacity": {
			buffers: []Buffer{{Upper: 1, Size: 9}}, capacity: 8,
			want: Solution{Offsets: []units.Bytes{0}, Height: 9, LowerBound: 9, Status: Infeasible},
		},
	} {
		plan := solve(t, c.buffers, Options{Capacity: c.capacity})
		plan.Steps = 0
		assert.Equal(t, c.want, *plan, name)
	}
}

func TestHugeSizesScale(t *testing.T) {
	buffers := tiled(rand.New(rand.NewPCG(4, 4)), 12, 48)
	const scale = units.MaxBytes / 512
	for i := range buffers {
		buffers[i].Size *= scale
	}
	assert.Equal(t, 48*scale, solve(t, buffers, Options{Steps: math.MaxInt64}).Height)
}

func TestRefusesBadInput(t *testing.T) {
	huge := Buffer{ID: "huge", Upper: 1, Size: units.MaxBytes}
	for message, buffers := range map[string][]Buffer{
		`buffer "a" has a negative size`:               {{ID: "a", Upper: 1, Size: -1}},
		`buffer "a" ends at 1, before it begins at 2`:  {{ID: "a", Lower: 2, Upper: 1, Size: 1}},
		`at buffer "huge" the sizes add up to more th`: {huge, huge, huge},
	} {
		_, err := Solve(context.Background(), buffers, Options{})
		assert.ErrorContains(t, err, message)
	}
	_, err := Solve(context.Background(), nil, Options{Steps: -1})
	assert.ErrorContains(t, err, "must not be negative")
}

func TestStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_, err := Solve(ctx, churn(2000, 100), Options{Steps: math.MaxInt64})
	assert.ErrorIs(t, err, context.Canceled)
}

// churn returns buffers of very different sizes with random lifetimes, of which about live overlap.
func churn(count, live int) []Buffer {
	random := rand.New(rand.NewPCG(5, 5))
	buffers := make([]Buffer, count)
	for i := range buffers {
		lower := int64(i)
		buffers[i] = Buffer{
			Lower: lower, Upper: lower + 1 + random.Int64N(int64(2*live)),
			Size: units.Bytes(512+random.IntN(512)) << random.IntN(14),
		}
	}
	return buffers
}

func TestLargeProblemKeepsToItsBudget(t *testing.T) {
	buffers := churn(10_000, 200)
	first, better := solve(t, buffers, Options{Steps: 1}), solve(t, buffers, Options{Steps: 1e8})
	assert.Less(t, better.Height, first.Height)
	assert.LessOrEqual(t, better.Steps, int64(1e8))
	assert.Equal(t, Feasible, better.Status)
}

func TestFirstFitAgreesWithAPlainScan(t *testing.T) {
	buffers := crowded(rand.New(rand.NewPCG(6, 6)), 300, 37, 200, 16, []units.Bytes{1, 1, 4, 6})
	for i := range 40 {
		buffers[7*i].Upper += int64(i)
	}
	items := itemsOf(buffers)
	taken, m := newOccupancy(items), &meter{}
	placed := map[int]units.Bytes{}
	for _, i := range rand.New(rand.NewPCG(7, 7)).Perm(len(items)) {
		b := buffers[items[i].buffer]
		free := func(offset units.Bytes) bool {
			for j, other := range placed {
				if collide(b, buffers[j], offset, other) {
					return false
				}
			}
			return true
		}
		var want units.Bytes
		for !free(want) {
			want += b.Alignment
		}
		require.Equal(t, want, taken.lowestFit(items[i], 0, m))
		taken.take(items[i], want, m)
		placed[items[i].buffer] = want
	}
}

func TestKeepWithinRegions(t *testing.T) {
	const span = 12 * units.MiB
	buffers := churn(500, 50)
	plan := solve(t, buffers, Options{Steps: 1})
	require.Greater(t, plan.Height, 3*span)
	plan.KeepWithinRegions(buffers, span)
	require.NoError(t, Validate(buffers, plan.Offsets, plan.Height))
	for i, b := range buffers {
		require.Equal(t, plan.Offsets[i]/span, (plan.Offsets[i]+b.Size-1)/span, "buffer %d", i)
	}
	assert.Less(t, plan.Height, plan.LowerBound*5/4)
}
