package planner

import (
	"math"
	"math/rand/v2"
	"slices"
)

const (
	// A conflict adds freshWeight to its section, and each one makes all weights decay by 1/weightDecay.
	// A section without any counts as having baseWeight.
	freshWeight = 1 << 20
	weightDecay = 12
	baseWeight  = freshWeight / 100
	// rankNoise is how far a restart may move a priority either way, and fitBonus what an item gains
	// for each way in which it leaves the skyline simpler.
	rankNoise = logOne
	fitBonus  = 3 * logOne / 2
)

// brancher holds the heuristics that choose the next decision. Nothing here can make an answer wrong.
type brancher struct {
	random   *rand.PCG
	restarts int
	priority []int64
	// pressure is the load of each item's fullest section, in thousandths of the peak.
	pressure []int64
	// weight counts the recent dead ends in each section, and conflicts those with each item.
	weight, conflicts []int64
	// valley is, for each section, the first section of its valley, or -1 if it is in none.
	valley     []int
	candidates []int
	choices    []int
}

func newBrancher(items []item, random *rand.PCG) brancher {
	sections := sectionCount(items)
	b := brancher{
		random: random, priority: make([]int64, len(items)), pressure: make([]int64, len(items)),
		conflicts: make([]int64, len(items)),
		weight:    make([]int64, sections), valley: make([]int, sections), choices: make([]int, sections+1),
	}
	load := loads(items, item.padded)
	peak := slices.Max(load)
	for i, it := range items {
		b.pressure[i] = thousandths(int64(slices.Max(load[it.first:it.end])), int64(peak))
	}
	return b
}

func thousandths(part, whole int64) int64 {
	if whole > math.MaxInt64/2000 {
		return part / (whole / 1000)
	}
	return part * 1000 / whole
}

// rank gives the items new priorities. Restarts take turns at preferring the longest, the largest
// in area, and those in the fullest sections, since each order has problems that defeat it.
func (b *brancher) rank(items []item) {
	for i, it := range items {
		length, size := log2(int64(it.length())), log2(int64(it.size))
		switch b.restarts % 3 {
		case 0:
			b.priority[i] = length + size/100
		case 1:
			b.priority[i] = (length + size) * 2 / 3
		default:
			b.priority[i] = (length+size)*2/3 + b.pressure[i]*logOne/7
		}
		b.priority[i] += log2(1+b.conflicts[i]) * 3 / 10
		b.conflicts[i] /= 2
		b.priority[i] += int64(b.random.Uint64()%rankNoise + b.random.Uint64()%rankNoise)
	}
	b.restarts++
}

func (b *brancher) addWeight(section int) {
	for other, weight := range b.weight {
		b.weight[other] = weight - weight/weightDecay
	}
	b.weight[section] += freshWeight
}

// findValleys marks the level stretches of floor that no unplaced item links to a lower one.
// An item on such a floor lies within the valley, and has no unplaced neighbour below it.
func (s *search) findValleys() {
	for first, end := 0, 0; first < s.sections; first = end {
		level := s.floor[first]
		for end = first + 1; s.crossing[end] > 0 && s.floor[end] == level; {
			end++
		}
		mark := first
		if s.load[first] == 0 || s.crossing[first] > 0 && s.floor[first-1] < level || s.crossing[end] > 0 && s.floor[end] < level {
			mark = -1
		}
		for section := first; section < end; section++ {
			s.valley[section] = mark
		}
	}
}

// choose returns the most promising candidate of the most constrained section.
func (s *search) choose() int {
	section := s.hardestSection()
	best, bestScore := -1, int64(-1)
	for _, i := range s.candidates {
		if it := &s.items[i]; it.first <= section && section < it.end {
			if score := s.priority[i] + fitBonus*s.fit(i); score > bestScore {
				best, bestScore = i, score
			}
		}
	}
	return best
}

// hardestSection returns the section with the fewest ways to go on in proportion to its weight.
func (s *search) hardestSection() int {
	clear(s.choices)
	for _, i := range s.candidates {
		s.choices[s.items[i].first]++
		s.choices[s.items[i].end]--
	}
	best, bestWays, bestWeight, count := -1, int64(0), int64(0), 0
	for section := range s.sections {
		if count += s.choices[section]; count == 0 {
			continue
		}
		ways := 1000 * int64(count)
		if slack := s.height - s.floor[section] - s.load[section]; slack > 0 {
			// Leaving the floor empty is one more way. The amount of slack breaks ties.
			ways += 1000 + thousandths(int64(slack), int64(s.height))
		} else if count == 1 {
			return section
		}
		if weight := baseWeight + s.weight[section]; best < 0 || ways*bestWeight < bestWays*weight {
			best, bestWays, bestWeight = section, ways, weight
		}
	}
	return best
}

// fit counts the walls of its valley that an item would touch, and those it would come level with.
func (s *search) fit(i int) int64 {
	it := &s.items[i]
	top, count := s.least[i]+it.size, int64(0)
	for _, beside := range [2]int{it.first - 1, it.end} {
		switch {
		case beside < 0 || beside == s.sections:
			count++
		case s.valley[beside] == s.valley[it.first]:
		case s.load[beside] > 0 && s.floor[beside] == top:
			count += 2
		default:
			count++
		}
	}
	return count
}
