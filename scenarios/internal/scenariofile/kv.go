package scenariofile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/internal/parse"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/internal/tomlfile"
	"github.com/allocsim/allocsim/scenarios/internal/sweep"
	"github.com/allocsim/allocsim/serving"
)

// A scenario with [[requests]] in place of [[trace]] is of KV caches. These are its top-level keys.
var kvKeys = append([]string{"version", "name", "question", "hardware", "model", "capacity", "num_blocks", "requests", "policy"},
	study.Map(options.Describe(&serving.Settings{}), func(f options.Field) string { return f.Key })...)

func (r *reader) readKV(root *tomlfile.Value) error {
	if entry := root.Get("trace"); entry != nil {
		return entry.Errorf("a scenario has [[trace]] or [[requests]], not both")
	}
	if err := root.Only(kvKeys...); err != nil {
		return err
	}
	r.grid.KV = &sweep.KVGrid{Settings: []serving.Settings{serving.DefaultSettings()}}
	// TOML puts a key that follows a table's heading into that table.
	for _, table := range slices.Concat(root.Get("requests").List(), root.Get("policy").List()) {
		for _, entry := range others(table, "name", "requests") {
			if table.Kind == tomlfile.Table && slices.Contains(kvKeys, entry.Key) {
				return entry.Errorf("this key belongs to the whole scenario: move it above the first [[requests]] or [[policy]]")
			}
		}
	}
	for _, entry := range others(root, "version", "requests", "policy") {
		if err := r.readKVSetting(entry); err != nil {
			return err
		}
	}
	for _, settings := range r.grid.KV.Settings {
		if err := settings.Validate(); err != nil {
			return root.Errorf("%w", err)
		}
	}
	if err := eachTable(root, "requests", `path = "requests.jsonl"`, r.readRequests); err != nil || root.Get("policy") == nil {
		return err
	}
	return eachTable(root, "policy", `use = "vllm"`, r.readKVPolicy)
}

func (r *reader) readKVSetting(entry *tomlfile.Value) (err error) {
	var pools []serving.Pool
	switch kv := r.grid.KV; entry.Key {
	case "name", "question", "hardware":
		return r.readSetting(entry)
	case "model":
		kv.Models, err = axis(entry, func(path string) (*serving.Model, error) { return serving.OpenModel(r.locate(path)) })
	case "num_blocks":
		pools, err = axis(entry, serving.ParsePool)
	case "capacity":
		pools, err = axis(entry, func(text string) (serving.Pool, error) {
			if pool, err := serving.ParsePool(text); err == nil && pool.Blocks <= 0 {
				return pool, nil
			}
			size, err := parse.Size(text)
			return serving.Pool{Bytes: size}, err
		})
	default:
		values, err := axis(entry, func(text string) (string, error) {
			return text, options.Parse(&serving.Settings{}, []options.Setting{{Key: entry.Key, Value: text}})
		})
		if err != nil {
			return err
		}
		if runs := len(kv.Settings) * len(values); runs > r.maxRuns {
			return entry.Errorf("%w", sweep.TooManyRuns(float64(runs), r.maxRuns))
		}
		kv.Settings, err = options.Vary(kv.Settings, entry.Key, values)
		return err
	}
	r.grid.KV.Pools = append(r.grid.KV.Pools, pools...)
	return err
}

func (r *reader) readRequests(table *tomlfile.Value) (err error) {
	var source sweep.Source
	if name := table.Get("name"); name != nil {
		if source.Name, err = name.Str(); err != nil {
			return err
		}
	}
	switch path, generator := table.Get("path"), table.Get("generator"); {
	case path != nil && generator != nil:
		return generator.Errorf("requests have a path or a generator, not both")
	case path != nil:
		if err := table.Only("path", "name"); err != nil {
			return err
		}
		return r.readFiles(table, source)
	case generator != nil:
		return r.eachSpec(generator, others(table, "generator", "name"), len(r.grid.Sources), func(text string) (func(), error) {
			spec, err := serving.GeneratedName(text)
			return func() { r.grid.Sources = append(r.grid.Sources, sweep.Source{Name: source.Name, Generator: spec}) }, err
		})
	}
	return lacking(table, `it needs a path = "FILE" or generator = "chat"`, "path", "generator")
}

func (r *reader) readKVPolicy(table *tomlfile.Value) error {
	use, kv := table.Get("use"), r.grid.KV
	if use == nil {
		return lacking(table, `it needs the name of a policy, as in use = "vllm"`, "use")
	}
	return r.eachSpec(use, others(table, "use"), len(kv.Policies), func(text string) (func(), error) {
		policy, err := serving.ParsePolicy(text)
		return func() { kv.Policies = append(kv.Policies, policy) }, err
	})
}

// kvText writes a grid of KV caches as a scenario. doc has what any scenario has.
func kvText(doc document, grid *sweep.Grid, dir string) ([]byte, error) {
	type tables struct {
		Requests []traceTable  `toml:"requests"`
		Policies []policyTable `toml:"policy,omitempty"`
	}
	// Keys are written one at a time, since their order is that of the runs.
	var text strings.Builder
	encoder := toml.NewEncoder(&text)
	var failure error
	write := func(key string, value any) {
		if err := encoder.Encode(map[string]any{key: value}); err != nil {
			failure = fmt.Errorf("%s: %w", key, err)
		}
	}
	list := func(key string, values []string) {
		if len(values) > 0 {
			write(key, values)
		}
	}
	write("version", doc.Version)
	write("name", doc.Name)
	if doc.Question != "" {
		write("question", doc.Question)
	}
	kv := grid.KV
	list("hardware", doc.Hardware)
	list("model", study.Map(kv.Models, func(m *serving.Model) string { return seenFrom(dir, m.Path) }))
	inBytes := slices.ContainsFunc(kv.Pools, func(p serving.Pool) bool { return p.Bytes > 0 })
	for _, pools := range study.GroupBy(kv.Pools, func(p serving.Pool) bool { return p.Blocks > 0 || !inBytes }) {
		key := "capacity"
		if pools[0].Blocks > 0 || !inBytes {
			key = "num_blocks"
		}
		list(key, study.Map(pools, serving.Pool.String))
	}
	for _, a := range settingAxes(kv.Settings) {
		list(a.key, a.values)
	}
	text.WriteString("\n")
	policies := study.Map(kv.Policies, func(p serving.Policy) policyTable { return policyTable{Use: p.String()} })
	if err := encoder.Encode(tables{doc.Traces, policies}); err != nil {
		return nil, err
	}
	return []byte(text.String()), failure
}

type settingAxis struct {
	key    string
	values []string
	// period is the number of combinations that share the first value before it first changes.
	period int
}

// settingAxes recovers the lists that some combinations were made of, the slowest to vary first. It
// leaves out the settings that have their defaults.
func settingAxes(all []serving.Settings) []settingAxis {
	defaults := serving.DefaultSettings()
	described := study.Map(all, func(s serving.Settings) []options.Field { return options.Describe(&s) })
	var axes []settingAxis
	for i, f := range options.Describe(&defaults) {
		column := study.Map(described, func(fields []options.Field) string { return fields[i].Text })
		values := study.Unique(column)
		if !slices.Equal(values, []string{f.Text}) {
			axes = append(axes, settingAxis{f.Key, values, slices.IndexFunc(column, func(text string) bool { return text != column[0] })})
		}
	}
	slices.SortStableFunc(axes, func(a, b settingAxis) int { return b.period - a.period })
	return axes
}
