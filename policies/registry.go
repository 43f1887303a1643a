package policies

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"sync"

	"github.com/allocsim/allocsim/internal/options"
)

// Info describes a registered policy.
type Info struct {
	Name     string       `json:"name"`
	Summary  string       `json:"summary"`
	Options  []OptionInfo `json:"options"`
	Variants []string     `json:"-"`
}

// OptionInfo describes one option of a policy.
type OptionInfo struct {
	Key string `json:"key"`
	// Kind is "bool", "integer", "number", "size", "duration" or "text".
	Kind    string   `json:"kind"`
	Default string   `json:"default"`
	Choices []string `json:"choices,omitempty"`
	Help    string   `json:"help"`
}

type entry struct {
	info  Info
	parse func([]options.Setting) (Spec, error)
}

var (
	registryLock sync.RWMutex
	registry     = map[string]entry{}
	namePattern  = regexp.MustCompile(`^[a-z][a-z0-9_-]*$`)
)

// Register makes a policy available by name to the command line, scenarios and the conformance
// suite. Call it from an init function. It panics on a name that is taken or malformed.
func Register[O any](d Definition[O]) {
	if !namePattern.MatchString(d.Name) || d.New == nil {
		panic(fmt.Sprintf("policies: %q needs a name of lower-case letters, digits, - and _, and a New", d.Name))
	}
	info := Info{Name: d.Name, Summary: d.Summary, Options: []OptionInfo{}, Variants: d.Variants}
	for _, f := range options.Describe(&d.Defaults) {
		info.Options = append(info.Options, OptionInfo{Key: f.Key, Kind: f.Kind, Default: f.Text, Choices: f.Choices, Help: f.Help})
	}
	registryLock.Lock()
	defer registryLock.Unlock()
	if _, taken := registry[d.Name]; taken {
		panic(fmt.Sprintf("policies: %q is registered twice", d.Name))
	}
	registry[d.Name] = entry{info: info, parse: draft[O]{definition: &d, values: d.Defaults}.parse}
}

// List returns the registered policies, by name.
func List() []Info {
	registryLock.RLock()
	defer registryLock.RUnlock()
	infos := make([]Info, 0, len(registry))
	for _, name := range slices.Sorted(maps.Keys(registry)) {
		infos = append(infos, registry[name].info)
	}
	return infos
}
