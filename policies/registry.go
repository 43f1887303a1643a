package policies

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"sync"

	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/policies/defrag"
	"github.com/allocsim/allocsim/policies/internal/mover"
)

// Info describes a registered policy or defragmenter.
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
	// info is worked out at each call, since the choices of defrag grow as defragmenters register.
	info  func() Info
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
	checkDefinition(d.Name, d.New != nil, &d.Defaults)
	info := func() Info { return describe(d.Name, d.Summary, &d.Defaults, d.Variants) }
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
		infos = append(infos, registry[name].info())
	}
	return infos
}

// RegisterDefragmenter makes a defragmenter available as defrag=NAME, on every policy that can move
// blocks. Call it from an init function. It panics on a name that is taken or malformed.
func RegisterDefragmenter[O any](d defrag.Definition[O]) {
	checkDefinition(d.Name, d.New != nil, &d.Defaults)
	mover.Register(d)
}

// Defragmenters returns the registered defragmenters, the built-in ones first.
func Defragmenters() []Info {
	var infos []Info
	for _, e := range mover.List() {
		infos = append(infos, describe(e.Name, e.Summary, e.Defaults, e.Variants))
	}
	return infos
}

func checkDefinition(name string, hasNew bool, defaults any) {
	if !namePattern.MatchString(name) || !hasNew {
		panic(fmt.Sprintf("policies: %q needs a name of lower-case letters, digits, - and _, and a New", name))
	}
	options.Describe(defaults) // panics on a field that cannot be an option
}

func describe(name, summary string, defaults any, variants []string) Info {
	info := Info{Name: name, Summary: summary, Options: []OptionInfo{}, Variants: variants}
	for _, f := range options.Describe(defaults) {
		info.Options = append(info.Options, OptionInfo{Key: f.Key, Kind: f.Kind, Default: f.Text, Choices: f.Choices, Help: f.Help})
	}
	return info
}
