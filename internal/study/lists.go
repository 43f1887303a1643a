package study

// Filter returns a new slice of the items that pass.
func Filter[T any](items []T, keep func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// Map returns what convert makes of each item.
func Map[T, U any](items []T, convert func(T) U) []U {
	converted := make([]U, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

// GroupBy groups items by key, keeping the order of first appearance.
func GroupBy[T any, K comparable](items []T, key func(T) K) [][]T {
	var groups [][]T
	index := map[K]int{}
	for _, item := range items {
		k := key(item)
		i, seen := index[k]
		if !seen {
			i, index[k], groups = len(groups), len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], item)
	}
	return groups
}

// UniqueBy keeps the first item of each key, in order.
func UniqueBy[T any, K comparable](items []T, key func(T) K) []T {
	return Map(GroupBy(items, key), func(same []T) T { return same[0] })
}

// Unique drops each item that has come before.
func Unique[T comparable](items []T) []T { return UniqueBy(items, func(item T) T { return item }) }

// Distinct counts the different keys of items.
func Distinct[T any, K comparable](items []T, key func(T) K) int { return len(GroupBy(items, key)) }

// Interleave takes the first item of each group, then the second of each, and so on.
func Interleave[T any](groups [][]T) []T {
	var items []T
	for round, more := 0, true; more; round++ {
		more = false
		for _, group := range groups {
			if round < len(group) {
				items, more = append(items, group[round]), true
			}
		}
	}
	return items
}
