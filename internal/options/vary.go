package options

// Vary returns each struct of options once for each value of one key, the values varying fastest.
func Vary[O any](all []O, key string, values []string) ([]O, error) {
	var varied []O
	for _, one := range all {
		for _, value := range values {
			if err := Parse(&one, []Setting{{Key: key, Value: value}}); err != nil {
				return nil, err
			}
			varied = append(varied, one)
		}
	}
	return varied, nil
}
