package trace

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// splitBuffers reads ids that are separated by spaces, commas or semicolons, or that form a JSON array.
func splitBuffers(cell string) ([]string, error) {
	if strings.HasPrefix(cell, `["`) {
		var ids []string
		if err := json.Unmarshal([]byte(cell), &ids); err != nil {
			return nil, fmt.Errorf("buffers %.60q is not a JSON array of texts", cell)
		}
		return ids, nil
	}
	if list, ok := strings.CutPrefix(cell, "["); ok {
		if list, ok = strings.CutSuffix(list, "]"); !ok {
			return nil, errors.New("the list of buffers lacks its closing bracket")
		}
		cell = strings.ReplaceAll(list, "'", "")
	}
	return strings.FieldsFunc(cell, separatesBuffers), nil
}

func separatesBuffers(r rune) bool { return unicode.IsSpace(r) || r == ',' || r == ';' }

// joinBuffers is the inverse of splitBuffers.
func joinBuffers(ids []string, asArray bool) string {
	awkward := func(id string) bool { return id[0] == '[' || strings.ContainsFunc(id, separatesBuffers) }
	if !asArray && !slices.ContainsFunc(ids, awkward) {
		return strings.Join(ids, " ")
	}
	array, _ := json.Marshal(ids) // Strings always marshal.
	return string(array)
}
