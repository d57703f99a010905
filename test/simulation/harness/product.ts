// What a scenario may use of the package. A copy with a guard taken out has private symbols of its own.
export { strangerOptions } from '../../../src/cache/stranger.ts';
export * from '../../../src/index.ts';
