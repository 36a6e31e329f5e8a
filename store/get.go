package store

import "context"

// GetBytes is the budget of [Table.Get], which ends with the record that brings the
// sum of its values to this or more. So even the largest record can be read.
const GetBytes = 16 << 20

// GetAll returns one record for each key, in order, by as many reads as the budget
// requires. They are as of one moment if their values sum to less than [GetBytes].
func GetAll(ctx context.Context, t Table, keys ...string) ([]Record, error) {
	records, err := t.Get(ctx, keys...)
	for err == nil && len(records) < len(keys) {
		var rest []Record
		rest, err = t.Get(ctx, keys[len(records):]...)
		records = append(records, rest...)
	}
	if err != nil {
		return nil, err
	}
	return records, nil
}
