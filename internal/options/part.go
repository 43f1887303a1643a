package options

import "reflect"

// Extensible is an options struct in which one option names a registered part, such as a
// defragmenter. The options of that part then count as the struct's, after its own.
type Extensible interface {
	// Choices returns the registered names for the option that names the part, and nil for any other.
	Choices(key string) []string
	// Part returns where the struct keeps the part's options, and a pointer to their defaults,
	// which is nil if no part is chosen.
	Part() (kept *Part, defaults any)
}

// Part holds the options of a part. Copies of a struct share them, so they are replaced and never changed.
type Part struct{ defaults, values any }

// Values returns a pointer to the options of the part that has these defaults.
func (p Part) Values(defaults any) any {
	if p.defaults != defaults {
		return defaults // nothing was set, or only for another part
	}
	return p.values
}

// partOf returns pointers to the options of a struct's part and to their defaults, or nils.
func partOf(structPointer any) (values, defaults any) {
	if extensible, ok := structPointer.(Extensible); ok {
		kept, defaults := extensible.Part()
		return kept.Values(defaults), defaults
	}
	return nil, nil
}

// unsharePart gives a struct a copy of its part's options, which it may change.
func unsharePart(structPointer any) {
	if values, defaults := partOf(structPointer); values != nil {
		own := reflect.New(reflect.TypeOf(values).Elem())
		own.Elem().Set(reflect.ValueOf(values).Elem())
		kept, _ := structPointer.(Extensible).Part()
		*kept = Part{defaults: defaults, values: own.Interface()}
	}
}

// fieldsOf lists the options of a struct and then those of its part.
func fieldsOf(structPointer any) []field {
	values, _ := partOf(structPointer)
	return append(ownFields(structPointer), ownFields(values)...)
}

// defaultsOf lists the same options as fieldsOf, with their default values.
func defaultsOf(structPointer, defaults any) []field {
	_, partDefaults := partOf(structPointer)
	return append(ownFields(defaults), ownFields(partDefaults)...)
}
