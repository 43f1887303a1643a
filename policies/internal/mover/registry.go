package mover

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/allocsim/allocsim/policies/defrag"
)

// Entry is a registered defragmenter.
type Entry struct {
	Name, Summary string
	Variants      []string
	// Defaults points to its options struct, and so does the argument of start.
	Defaults any
	start    func(options any) planFunc
	// packs says that it finds room for a request wherever there are enough free bytes.
	background, packs bool
}

// planFunc answers a pass that has neither Blocks nor Trial, with moves that are safe to make.
type planFunc func(*mover, defrag.Pass) defrag.Plan

var (
	registryLock sync.RWMutex
	registry     []Entry
)

// Register adds a defragmenter. It panics if the name is taken.
func Register[O any](d defrag.Definition[O]) {
	register(Entry{
		Name: d.Name, Summary: d.Summary, Variants: d.Variants, Defaults: &d.Defaults, background: d.Background,
		start: func(options any) planFunc { return (&guest{defragmenter: d.New(*options.(*O))}).plan },
	})
}

func register(entry Entry) {
	registryLock.Lock()
	defer registryLock.Unlock()
	if entry.Name == none || slices.ContainsFunc(registry, func(e Entry) bool { return e.Name == entry.Name }) {
		panic(fmt.Sprintf("policies: the name of defragmenter %q is taken", entry.Name))
	}
	registry = append(registry, entry)
}

// List returns the defragmenters in the order in which they were registered.
func List() []Entry {
	registryLock.RLock()
	defer registryLock.RUnlock()
	return slices.Clip(registry)
}

// Any names the defragmenters, for the message about an option that needs one.
func Any() string { return anyOf(func(Entry) bool { return true }) }

func anyOf(keep func(Entry) bool) string {
	var names []string
	for _, e := range List() {
		if keep(e) {
			names = append(names, e.Name)
		}
	}
	if last := len(names) - 1; last > 0 {
		return "defrag=" + strings.Join(names[:last], ", ") + " or " + names[last]
	}
	return "defrag=" + names[0]
}
