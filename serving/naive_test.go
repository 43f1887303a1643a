package serving_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/serving"
	"github.com/allocsim/allocsim/units"
)

// naiveVLLM follows vLLM's rules word for word, with lists and with keys that spell out their tokens.
// The recordings tie the real scheduler to a few settings, and this twin to any others.
type naiveVLLM struct {
	serving.Settings
	blocks                 int
	holders                []int
	keys                   []string
	free                   []int
	index                  map[string][]int
	waiting, running       []*naiveRequest
	evicted, queries, hits int
}

type naiveRequest struct {
	serving.Request
	id, length, computed, registered, scheduled int
	table                                       []int
	admitted                                    bool
}

func (v *naiveVLLM) key(r *naiveRequest, position int) string {
	var key []byte
	for p := range (position + 1) * v.BlockSize {
		if p >= r.PromptTokens || p/v.HashBlockTokens >= len(r.HashIDs) {
			return fmt.Sprint("private ", r.id, position)
		}
		key = append(key, byte(r.HashIDs[p/v.HashBlockTokens]))
	}
	return string(key)
}

func (v *naiveVLLM) lookUp(r *naiveRequest) (found []int) {
	for position := range (r.length - 1) / v.BlockSize {
		bearers := v.index[v.key(r, position)]
		if len(bearers) == 0 {
			break
		}
		found = append(found, bearers[0])
	}
	return found
}

func (v *naiveVLLM) fits(r *naiveRequest, end int, found []int, spare int) bool {
	need := (end+v.BlockSize-1)/v.BlockSize - len(r.table) - len(found) + spare
	for _, id := range found {
		if v.holders[id] == 0 {
			need++
		}
	}
	return need <= len(v.free)
}

func without(ids []int, id int) []int {
	return slices.DeleteFunc(ids, func(other int) bool { return other == id })
}

// allocate returns the blocks that it took from the free queue.
func (v *naiveVLLM) allocate(r *naiveRequest, end int, found []int) (taken []int) {
	for _, id := range found {
		v.free, r.table = without(v.free, id), append(r.table, id)
		v.holders[id]++
		r.registered++
	}
	for len(r.table)*v.BlockSize < end {
		id := v.free[0]
		v.free, v.holders[id], r.table, taken = v.free[1:], 1, append(r.table, id), append(taken, id)
		if key := v.keys[id]; key != "" {
			v.index[key], v.keys[id] = without(v.index[key], id), ""
			v.evicted++
		}
	}
	for ; v.EnablePrefixCaching && r.registered < end/v.BlockSize; r.registered++ {
		id, key := r.table[r.registered], v.key(r, r.registered)
		v.keys[id], v.index[key] = key, append(v.index[key], id)
	}
	return taken
}

func (v *naiveVLLM) release(r *naiveRequest) {
	var head []int
	for _, id := range slices.Backward(r.table) {
		switch v.holders[id]--; {
		case v.holders[id] > 0:
		case v.keys[id] == "" && v.EnablePrefixCaching && v.Release == "0.27":
			head = append(head, id)
		default:
			v.free = append(v.free, id)
		}
	}
	v.free, r.table, r.registered, r.computed = append(head, v.free...), nil, 0, 0
	v.running = slices.DeleteFunc(v.running, func(other *naiveRequest) bool { return other == r })
}

func (v *naiveVLLM) chunk(tokens, budget int) int {
	if v.LongPrefillTokenThreshold > 0 {
		tokens = min(tokens, v.LongPrefillTokenThreshold)
	}
	return min(tokens, budget)
}

func (v *naiveVLLM) continueRunning() (preemptions, lines string, budget int) {
	budget = v.MaxNumBatchedTokens
	for i := 0; i < len(v.running) && budget > 0; i++ {
		r := v.running[i]
		n := v.chunk(min(r.length, v.MaxModelLen-1)-r.computed, budget)
		for !v.fits(r, r.computed+n, nil, 0) {
			last := v.running[len(v.running)-1]
			v.release(last)
			v.waiting, preemptions = slices.Insert(v.waiting, 0, last), preemptions+fmt.Sprintln("P", last.id)
			if last == r {
				return preemptions, lines, budget
			}
		}
		lines += fmt.Sprintln("R", r.id, n, idList(v.allocate(r, r.computed+n, nil)))
		r.scheduled, budget = n, budget-n
	}
	return preemptions, lines, budget
}

func (v *naiveVLLM) admitWaiting(budget int) (lines string) {
	for len(v.waiting) > 0 && budget > 0 && len(v.running) < v.MaxNumSeqs {
		r, spare := v.waiting[0], 0
		found := v.lookUp(r)
		hit := len(found) * v.BlockSize
		n := v.chunk(r.length-hit, budget)
		if len(v.running) > 0 {
			spare = int(v.Watermark * float64(v.blocks))
		}
		fits := v.fits(r, hit+n, found, spare) && (v.Release == "0.10" || v.fits(r, r.length, found, spare))
		if v.EnablePrefixCaching && (v.Release == "0.10" || fits && !r.admitted) {
			v.queries, v.hits = v.queries+r.length, v.hits+hit
		}
		if !fits {
			break
		}
		lines += fmt.Sprintln("A", r.id, n, idList(found), idList(v.allocate(r, hit+n, found)))
		v.waiting, v.running = v.waiting[1:], append(v.running, r)
		r.computed, r.scheduled, r.admitted, budget = hit, n, true, budget-n
	}
	return lines
}

func (v *naiveVLLM) step() string {
	v.evicted, v.queries, v.hits = 0, 0, 0
	preemptions, lines, budget := v.continueRunning()
	if preemptions == "" {
		lines += v.admitWaiting(budget)
	}
	used := v.blocks - 1 - len(v.free)
	for _, r := range slices.Clone(v.running) {
		if r.computed, r.scheduled = r.computed+r.scheduled, 0; r.computed == r.length {
			r.length++
		}
		if r.length == r.PromptTokens+r.OutputTokens || r.length >= v.MaxModelLen {
			v.release(r)
			lines += fmt.Sprintln("F", r.id)
		}
	}
	return preemptions + lines + fmt.Sprintln("U", used, v.evicted, v.queries, v.hits)
}

func naiveLog(settings serving.Settings, blocks int, requests []serving.Request) string {
	v := naiveVLLM{Settings: settings, blocks: blocks, holders: make([]int, blocks), keys: make([]string, blocks), index: map[string][]int{}}
	for id := 1; id < blocks; id++ {
		v.free = append(v.free, id)
	}
	var log strings.Builder
	for tick, next := 0, 0; next < len(requests) || len(v.waiting)+len(v.running) > 0; tick++ {
		for ; next < len(requests) && requests[next].Arrival <= units.Nanos(float64(tick)*v.StepMs)*units.Millisecond; next++ {
			v.waiting = append(v.waiting, &naiveRequest{Request: requests[next], id: next, length: requests[next].PromptTokens})
		}
		if len(v.waiting)+len(v.running) > 0 {
			fmt.Fprintf(&log, "S %d\n%s", tick, v.step())
		}
	}
	return log.String() + fmt.Sprintln("Q", idList(v.free))
}

func idList(ids []int) string {
	if len(ids) == 0 {
		return "."
	}
	text, count := strconv.Itoa(ids[0]), 1
	if len(ids) > 1 && (ids[1] == ids[0]+1 || ids[1] == ids[0]-1) {
		for count < len(ids) && ids[count]-ids[count-1] == ids[1]-ids[0] {
			count++
		}
		text += "-" + strconv.Itoa(ids[count-1])
	}
	if count == len(ids) {
		return text
	}
	return text + "," + idList(ids[count:])
}

func TestAnySettingsGiveTheStepsOfTheNaiveTwin(t *testing.T) {
	for seed := range uint64(400) {
		random := rand.New(rand.NewPCG(seed, 0))
		between := func(least, most int) int { return least + random.IntN(most-least+1) }
		set := serving.DefaultSettings()
		set.BlockSize, set.HashBlockTokens, set.MaxModelLen = between(1, 12), between(1, 40), between(2, 80)
		set.MaxNumBatchedTokens, set.MaxNumSeqs, set.LongPrefillTokenThreshold = between(1, 90), between(1, 9), between(0, 1)*between(1, 20)
		set.StepMs, set.EnablePrefixCaching = float64(between(1, 30)), between(0, 4) > 0
		if seed%2 == 0 {
			set.Release = "0.10"
		} else {
			set.Watermark = float64(between(0, 1)*between(1, 60)) / 100
		}
		least := (set.MaxModelLen+set.BlockSize-1)/set.BlockSize + 1
		blocks, requests, now := between(least, 3*least), make([]serving.Request, 40), units.Nanos(0)
		for i := range requests {
			now += units.Nanos(between(0, 1)*between(0, 300)) * units.Millisecond
			r := serving.Request{Arrival: now, PromptTokens: between(1, set.MaxModelLen-1), OutputTokens: between(1, 25)}
			// Few ids make for shared prefixes, and a list may end before the prompt or after it.
			for range r.PromptTokens/set.HashBlockTokens + between(-1, 2) {
				r.HashIDs = append(r.HashIDs, uint64(between(0, 9)/9))
			}
			requests[i] = r
		}
		traffic, err := serving.NewTraffic("random", set.HashBlockTokens, requests)
		require.NoError(t, err)
		var log strings.Builder
		run(t, serving.Config{Traffic: traffic, Pool: serving.Pool{Blocks: blocks}, Settings: set, Log: &log})
		require.Equal(t, naiveLog(set, blocks, requests), log.String(), "seed %d, %d blocks, %+v", seed, blocks, set)
	}
}
