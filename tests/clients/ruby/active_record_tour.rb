# frozen_string_literal: true

# The tour with ActiveRecord: active_record_tour.rb URL [prepared].

require 'active_record'

ActiveRecord::Base.establish_connection(url: ARGV[0], prepared_statements: ARGV[1] == 'prepared')

# A row of _vt.vreplication.
class Stream < ActiveRecord::Base
  self.table_name = 'vreplication'
  self.ignored_columns = ['id']
end

def tag(workflow, tags)
  Stream.where(workflow:).update_all(tags:)
end

def tags_of(workflow)
  Stream.find_by!(workflow:).tags
end

puts "primary key: #{Stream.primary_key}"

Stream.where(workflow: 'cust2cust').select('*, id as local_id').order(:stream_key).each do |stream|
  puts "read: #{stream.stream_key} #{stream.local_id.inspect} #{stream.state}"
end

begin
  Stream.update_all(tags: 'everything')
rescue ActiveRecord::StatementInvalid => e
  puts "refused: #{e.cause.error_number} #{e.cause.message}"
end

puts "tagged: #{tag('cust2cust', "l'été\\🙂")}"

Stream.transaction do
  tag('sales', 'committed')
  Stream.transaction(requires_new: true) do
    tag('sales', 'rolled-back')
    raise ActiveRecord::Rollback
  end
  puts "before commit: #{tags_of('sales')}"
end

Stream.transaction do
  tag('pii_customer', 'rolled-back')
  raise ActiveRecord::Rollback
end
puts "after rollback: #{tags_of('pii_customer')}"

Stream.where(workflow: 'move_events').find_each do |stream|
  stream.with_lock { stream.update!(tags: 'saved') }
end
