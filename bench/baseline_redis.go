package main

import (
	"context"

	"github.com/redis/go-redis/v9"
)

var updateIfVersion = redis.NewScript(`
if redis.call('HGET', KEYS[1], 'version') ~= ARGV[1] then return 0 end
redis.call('HSET', KEYS[1], 'version', ARGV[2], 'payload', ARGV[3])
return 1`)

// A document is a hash, and the database holds nothing else.
type plainRedis struct{ *redis.Client }

func openPlainRedis(url string, writers int) (plainStore, error) {
	options, err := redis.ParseURL(url)
	if err != nil {
		return nil, err
	}
	options.PoolSize = writers
	return plainRedis{redis.NewClient(options)}, nil
}

func (p plainRedis) create(ctx context.Context, keys []string) error {
	pipe := p.Pipeline()
	for _, key := range keys {
		pipe.HSet(ctx, key, "version", 0)
	}
	_, err := pipe.Exec(ctx)
	return err
}

func (p plainRedis) update(ctx context.Context, key string, version int64, payload []byte) (bool, error) {
	return updateIfVersion.Run(ctx, p, []string{key}, version, version+1, payload).Bool()
}

func (p plainRedis) sumOfVersions(ctx context.Context) (total int64, err error) {
	keys, err := p.Keys(ctx, "*").Result()
	for i := 0; i < len(keys) && err == nil; i++ {
		var version int64
		version, err = p.HGet(ctx, keys[i], "version").Int64()
		total += version
	}
	return total, err
}
