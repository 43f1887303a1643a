package options

import (
	"fmt"
	"strings"
)

// Setting is one item of a SPEC. An item that is not of the form key=value has an empty Key.
type Setting struct {
	Key, Value string
}

// ParseSpec splits "NAME" or "NAME:key=value,key=value". Commas inside brackets do not split,
// and a value loses one pair of brackets that enclose it whole.
func ParseSpec(spec string) (name string, settings []Setting, err error) {
	name, rest, _ := strings.Cut(spec, ":")
	items, err := Split(rest)
	if err != nil {
		return "", nil, err
	}
	for _, item := range items {
		key, value, found := strings.Cut(item, "=")
		if key = strings.TrimSpace(key); !found || key == "" || strings.ContainsAny(key, "[:") {
			settings = append(settings, Setting{Value: item})
			continue
		}
		settings = append(settings, Setting{Key: key, Value: unbracket(strings.TrimSpace(value))})
	}
	return strings.TrimSpace(name), settings, nil
}

// FormatSpec is the inverse of ParseSpec.
func FormatSpec(name string, settings []Setting) string {
	items := make([]string, len(settings))
	for i, s := range settings {
		switch {
		case s.Key == "":
			items[i] = s.Value
		case strings.ContainsAny(s.Value, ",:=[]") || s.Value != strings.TrimSpace(s.Value):
			items[i] = s.Key + "=[" + s.Value + "]"
		default:
			items[i] = s.Key + "=" + s.Value
		}
	}
	if len(items) == 0 {
		return name
	}
	return name + ":" + strings.Join(items, ",")
}

// Split cuts a list at the commas outside brackets, trims the items and drops empty ones.
func Split(list string) ([]string, error) {
	var items []string
	depth, start := 0, 0
	for i, c := range list + "," {
		switch {
		case c == '[':
			depth++
		case c == ']' && depth == 0:
			return nil, fmt.Errorf("%q has a ] with no [", list)
		case c == ']':
			depth--
		case c == ',' && depth == 0:
			if item := strings.TrimSpace(list[start:i]); item != "" {
				items = append(items, item)
			}
			start = i + 1
		}
	}
	if depth > 0 {
		return nil, fmt.Errorf("%q has a [ with no ]", list)
	}
	return items, nil
}

func unbracket(value string) string {
	if len(value) < 2 || value[0] != '[' || value[len(value)-1] != ']' {
		return value
	}
	inner := value[1 : len(value)-1]
	if _, err := Split(inner); err != nil {
		return value // as in "[a],[b]", where the outer brackets are no pair
	}
	return inner
}
