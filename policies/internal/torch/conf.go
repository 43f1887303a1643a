package torch

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/internal/torchconf"
)

// nonZeroKeys are those for which 0, meaning off, is the model's own addition.
var nonZeroKeys = []string{"max_split_size_mb", "max_non_split_rounding_mb", "garbage_collection_threshold", "roundup_power2_divisions"}

// Translate turns PyTorch's key:value items, bare or inside conf, into plain options.
func (Options) Translate(given []options.Setting) (plain []options.Setting, notes []string, err error) {
	if given, notes, err = expandConf(given); err != nil {
		return nil, nil, err
	}
	for _, s := range given {
		switch reason, noEffect := torchconf.KeysWithoutEffect[s.Key]; {
		case noEffect:
			notes = append(notes, fmt.Sprintf("The setting %s %s.", s.Key, reason))
		case s.Key == "backend" && s.Value != "native" && s.Value != asyncBackend:
			return nil, nil, options.Errorf(s.Key, "unknown backend %q: use native or %s", s.Value, asyncBackend)
		case s.Key != "backend":
			plain = append(plain, s)
		}
	}
	return plain, notes, nil
}

func expandConf(given []options.Setting) (expanded []options.Setting, notes []string, _ error) {
	for _, s := range given {
		if s.Key != "" && s.Key != "conf" {
			expanded = append(expanded, s)
			continue
		}
		// PyTorch drops all white space, even inside a word.
		items, err := options.Split(strings.Join(strings.Fields(s.Value), ""))
		if err != nil {
			return nil, nil, &options.Error{Key: s.Key, Err: err}
		}
		for _, item := range items {
			cut := strings.IndexAny(item, ":=")
			if cut <= 0 || cut == len(item)-1 || item[:cut] == "conf" {
				return nil, nil, options.Errorf(s.Key, "%q is not a setting of the form key:value", item)
			}
			setting := options.Setting{Key: item[:cut], Value: item[cut+1:]}
			// A string that is accepted here should start PyTorch too.
			if number, err := strconv.ParseFloat(setting.Value, 64); err == nil && number == 0 && item[cut] == ':' && slices.Contains(nonZeroKeys, setting.Key) {
				return nil, nil, options.Errorf(cmp.Or(s.Key, setting.Key), "PyTorch refuses %s: leave the key out to turn it off", item)
			}
			if proper := properSpelling(setting); item[cut] == ':' && proper != setting.Value {
				notes = append(notes, fmt.Sprintf("PyTorch itself refuses %s; give it %s:%s.", item, setting.Key, proper))
			}
			expanded = append(expanded, setting)
		}
	}
	return expanded, notes, nil
}

// properSpelling returns a value as PyTorch needs it, which is stricter than the model.
func properSpelling(s options.Setting) string {
	var o Options
	switch {
	case s.Key == "roundup_power2_divisions" && strings.Contains(s.Value, ":") && !strings.HasPrefix(s.Value, "["):
		return "[" + s.Value + "]"
	case s.Key != "expandable_segments" || options.Parse(&o, []options.Setting{s}) != nil:
		return s.Value
	case o.Expandable:
		return "True"
	}
	return "False"
}

// Format spells options as PyTorch does, so that they can be pasted into its variable.
// Those that only the model has keep the form key=value.
func (Options) Format(changed []options.Setting) []options.Setting {
	changed = slices.Clone(changed)
	for i, s := range changed {
		if modelOnly[s.Key] {
			continue
		}
		if s.Value == strconv.FormatBool(true) {
			s.Value = "True"
		}
		changed[i] = options.Setting{Value: s.Key + ":" + s.Value}
	}
	return changed
}
