package tune

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/allocsim/allocsim/internal/random"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/internal/suggest"
	"github.com/allocsim/allocsim/scenarios/internal/sweep"
)

// Name returns what the rows call an opened source.
func Name(s sweep.Source) string { return cmp.Or(s.Name, s.Opened.Name) }

// Split divides opened sources into those to tune on and those that are held out: the named ones or,
// with no names, half of them by lot. The devices and the copies of a file stay together, since one
// says too much of the other.
func Split(sources []sweep.Source, heldOut []string, seed int64) (train, test []sweep.Source, _ error) {
	origin := func(s sweep.Source) string { return cmp.Or(s.Opened.Hash, s.String()) }
	held := map[string]bool{}
	for _, wanted := range heldOut {
		named := study.Filter(sources, func(s sweep.Source) bool { return Name(s) == wanted })
		if len(named) == 0 {
			return nil, nil, fmt.Errorf("the scenario has no trace %q: %s", wanted, suggest.Hint(wanted, study.Map(sources, Name)))
		}
		for _, s := range named {
			held[origin(s)] = true
		}
	}
	if len(heldOut) == 0 {
		lot, groups := random.New(seed, 1), study.GroupBy(sources, origin)
		for len(held) < len(groups)/2 {
			held[origin(pick(lot, groups)[0])] = true
		}
	}
	isHeld := func(s sweep.Source) bool { return held[origin(s)] }
	if train = slices.DeleteFunc(slices.Clone(sources), isHeld); len(train) == 0 {
		return nil, nil, errors.New("every trace is held out, which leaves none to tune on")
	}
	return train, study.Filter(sources, isHeld), nil
}
